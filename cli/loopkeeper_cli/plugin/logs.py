"""`kubectl loop logs`."""

import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator

from loopkeeper_cli.failure import Failure
from loopkeeper_cli.plugin import nodes, sessions
from loopkeeper_cli.plugin.kubectl import Kubectl
from loopkeeper_cli.plugin.rendering import Renderer

_SETTLE = 0.4


def show(ref: str, kubectl: Kubectl, *, follow: bool, tail: int | None, raw: bool) -> None:
    if raw and sys.stdout.isatty():
        raise Failure("--raw would let the transcript control your terminal; send it to a file or a pipe", 2)
    stored = nodes.locate(kubectl, ref)
    if not stored.node:
        why = f": {sessions.standing(stored.session)}" if stored.session else ""
        raise Failure(f"no node has a transcript of {stored.item}{why}; see {kubectl.hint('loop', 'events', ref)}")
    request = ("transcript", stored.directory)
    if raw:
        with stored.node.stream(*request, *["--follow"] * follow) as stream:
            for chunk in stream.chunks():
                sys.stdout.buffer.write(chunk)
                sys.stdout.buffer.flush()
        return
    with stored.node.stream(*request, *["--follow"] * follow) as stream:
        batches = _render(stream.chunks(_SETTLE if follow else None), follow)
        for lines in batches if tail is None else _last(batches, tail):
            if lines:
                print("\n".join(lines), flush=True)


def _render(chunks: Iterable[bytes], follow: bool) -> Iterator[list[str] | None]:
    """Batches of lines. None says that the past has been read, and all that follows is new."""
    renderer, looked, started = Renderer(), time.monotonic(), False
    for chunk in chunks:
        yield renderer.feed(chunk)
        started = started or bool(chunk)
        # The past comes in large chunks with no pause between them.
        if follow and started and len(chunk) < 4096 and time.monotonic() - looked >= _SETTLE:
            if chunk == b"":
                yield renderer.settled()  # nothing has come in between, so two looks agree
            yield renderer.settled()
            yield None
            looked = time.monotonic()
    yield renderer.finish()


def _last(batches: Iterator[list[str] | None], count: int) -> Iterator[list[str] | None]:
    past = deque[str](maxlen=count)
    while (lines := next(batches, None)) is not None:
        past.extend(lines)
    yield list(past)
    yield from batches
