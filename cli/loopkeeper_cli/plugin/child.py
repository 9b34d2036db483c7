"""Running kubectl to its end, and any program as a stream that ends with us."""

import os
import select
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

from loopkeeper_cli.failure import Failure

_PATIENCE = 120  # kubectl gives up on connecting by itself, but not on a server that has fallen silent


def run(argv: Sequence[str], input: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(argv, input=input, capture_output=True, timeout=_PATIENCE)
    except subprocess.TimeoutExpired:
        fix = "run `kubectl version`, which shows whether the cluster is silent or wants you to sign in"
        raise Failure(f"kubectl gave no answer in {_PATIENCE} s; {fix}") from None


class Stream:
    """Its standard input stays open for as long as we live, which tells a program in a pod when to end."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._process, self._errors:
            self._process.kill()

    def chunks(self, tick: float | None = None) -> Iterator[bytes]:
        """Its output as it comes, and an empty chunk after each `tick` seconds without any."""
        assert self._process.stdout
        while True:
            if not select.select([self._process.stdout], [], [], tick)[0]:
                yield b""
            elif chunk := os.read(self._process.stdout.fileno(), 2**20):
                yield chunk
            else:
                return

    def lines(self, tick: float | None = None) -> Iterator[list[bytes]]:
        """The same, as whole lines."""
        rest = b""
        for chunk in self.chunks(tick):
            *whole, rest = (rest + chunk).split(b"\n")
            yield whole

    def complaint(self) -> bytes | None:
        """Once its output has ended: what it said if it failed, and otherwise None."""
        if self._process.wait() == 0:
            return None
        self._errors.seek(0)
        return self._errors.read()
