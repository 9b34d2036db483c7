"""`kubectl loop logs`."""

import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

from loopkeeper_cli.failure import Failure
from loopkeeper_cli.plugin import nodes, sessions
from loopkeeper_cli.plugin.kubectl import Kubectl
from loopkeeper_cli.plugin.rendering import Renderer

_SETTLE = 0.4


def show(ref: str, kubectl: Kubectl, *, follow: bool, tail: int | None, raw: bool) -> None:
    if raw and sys.stdout.isatty():
        raise Failure("--raw would let the transcript control your terminal; send it to a file or a pipe", 2)
    with _opened(ref, kubectl, follow=follow) as (past, chunks):
        if raw:
            for chunk in chain(past, chunks):
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
        else:
            _render(past, chunks, follow, tail)


def lines(ref: str, kubectl: Kubectl) -> Iterator[str]:
    renderer = Renderer()
    with _opened(ref, kubectl, follow=False) as (past, rest):
        for chunk in chain(past, rest):
            yield from renderer.feed(chunk)
    yield from renderer.finish()


@contextmanager
def _opened(ref: str, kubectl: Kubectl, *, follow: bool) -> Iterator[tuple["_Past", Iterator[bytes]]]:
    stored = nodes.locate(kubectl, ref)
    if not stored.node:
        why = f": {sessions.standing(stored.session)}" if stored.session else ""
        raise Failure(f"no node has a transcript of {stored.item}{why}; see {kubectl.hint('loop', 'events', ref)}")
    with stored.node.stream("transcript", stored.directory, *["--follow"] * follow) as stream:
        chunks = stream.chunks(_SETTLE)
        yield (past := _Past(chunks)), chunks
    if past.missing > 0:
        raise Failure(f"the transcript of {stored.item} came only in part; try again")


class _Past:
    """What was on disk at the start. The node gives its size first, on a line of its own."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, head = chunks, b""
        while b"\n" not in head and (chunk := next(chunks, None)) is not None:
            head += chunk
        size, _, self._first = head.partition(b"\n")
        self.missing = int(size or 0) - len(self._first)

    def __iter__(self) -> Iterator[bytes]:
        yield self._first
        while self.missing > 0 and (chunk := next(self._chunks, None)) is not None:
            self.missing -= len(chunk)
            yield chunk


def _render(past: _Past, rest: Iterator[bytes], follow: bool, tail: int | None) -> None:
    renderer = Renderer()

    def so_far() -> Iterator[list[str]]:
        yield from map(renderer.feed, past if follow else chain(past, rest))
        # Two looks in a row agree on every line.
        yield renderer.settled() + renderer.settled() if follow else renderer.finish()

    for lines in so_far() if tail is None else [deque(chain.from_iterable(so_far()), maxlen=tail)]:
        _print(lines)
    looked = time.monotonic()
    for chunk in rest:
        _print(renderer.feed(chunk))
        if time.monotonic() - looked >= _SETTLE:
            _print(renderer.settled())
            looked = time.monotonic()
    _print(renderer.finish())


def _print(lines: Iterable[str]) -> None:
    print("".join(f"{line}\n" for line in lines), end="", flush=True)
