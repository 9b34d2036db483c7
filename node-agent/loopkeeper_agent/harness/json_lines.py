"""Reading a growing JSON-lines file from where the last reading ended."""

import json
from collections.abc import AsyncIterator
from pathlib import Path

from loopkeeper_agent.host.client import HostClient
from loopkeeper_api.meta import Json

# What code raises when it picks apart a line that is not as it expects.
UNKNOWN_SHAPE = (ValueError, LookupError, TypeError, AttributeError)

_CHUNK = 2**20
_LONGEST_LINE = 64  # chunks


class NewLines:
    """`async for line in NewLines(...)` gives the objects between `offset` and `size`, a megabyte at a time.

    `offset` moves past each line as it is given, and stays before a last line that is still being written. A file
    that is shorter than `offset` has been replaced, and is read from its start.
    """

    def __init__(self, host: HostClient, path: Path, offset: int, size: int) -> None:
        self._host, self._path, self._size = host, path, size
        self.offset = offset if offset <= size else 0

    async def __aiter__(self) -> AsyncIterator[Json]:
        position, begun = self.offset, list[bytes]()
        while position < self._size:
            chunk = await self._host.read_part(self._path, position, min(_CHUNK, self._size - position))
            if not chunk:
                return
            position += len(chunk)
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                line, begun = b"".join([*begun, end]), []
                self.offset += len(line) + 1
                try:
                    parsed = json.loads(line)
                except (ValueError, RecursionError):
                    continue  # cut off by a kill, or by where we started
                if isinstance(parsed, dict):
                    yield parsed
            begun.append(rest)
            if len(begun) > _LONGEST_LINE:  # no harness writes that; it is skipped like any line that is cut off
                self.offset, begun = position, []
