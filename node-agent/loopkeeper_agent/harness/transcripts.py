"""Reading the JSON-lines files in which a coding agent keeps its conversations."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from loopkeeper_agent.harness.framing import message_id
from loopkeeper_agent.host_client import HostClient
from loopkeeper_api.meta import Json

_FIRST_TAIL = 2**16


class Turn(Enum):
    OPEN = auto()
    OVER = auto()


@dataclass(frozen=True)
class Entry:
    """What one line means to us."""

    turn: Turn | None = None
    said: str = ""  # input that reaches the model as the user's, and is there again after a resume


def text_of(content: Any) -> str:
    """Both programs write content as a string or as a list of strings and blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(part if isinstance(part, str) else part.get("text", "") for part in content or [])


class Transcripts:
    """All of a session's conversations, since a person can start another at any moment."""

    def __init__(self, host: HostClient, directory: Path, pattern: str, meaning: Callable[[Json], Entry]) -> None:
        self._host, self._directory, self._pattern, self._meaning = host, directory, pattern, meaning
        self._offsets: dict[Path, int] = {}
        self.heard: set[str] = set()  # ids of messages
        self.turn: Turn | None = None

    async def sizes(self, conversation: str = "") -> dict[Path, int]:
        """Of the conversations whose ids start like this."""
        return await self._host.glob(self._directory, self._pattern.format(conversation))

    def follow_from(self, offsets: dict[Path, int]) -> None:
        self._offsets, self.heard, self.turn = dict(offsets), set(), None

    async def catch_up(self) -> None:
        """Read what is new into `heard` and `turn`."""
        for path, size in (await self.sizes()).items():
            offset = self._offsets.get(path, 0)
            if size == offset:
                continue
            offset = offset if size > offset else 0
            data = await self._host.read(path, offset) or b""
            whole = data[: data.rfind(b"\n") + 1]
            self._offsets[path] = offset + len(whole)
            for entry in self._entries(whole.split(b"\n")):
                self.turn = entry.turn or self.turn
                if found := message_id(entry.said):
                    self.heard.add(found)

    async def last_turn(self, path: Path, size: int) -> Turn | None:
        """None if nothing was ever said. It reads from the end, as a transcript can be huge."""
        tail = _FIRST_TAIL
        while True:
            lines = (await self._host.read(path, max(size - tail, 0)) or b"").split(b"\n")
            turn = next((entry.turn for entry in self._entries(lines[::-1]) if entry.turn), None)
            if turn or tail >= size:
                return turn
            tail *= 8

    def _entries(self, lines: list[bytes]) -> Iterator[Entry]:
        for line in lines:
            try:
                yield self._meaning(json.loads(line))
            except (ValueError, LookupError, TypeError, AttributeError):
                continue  # cut off by a kill or by where we started, or a shape that we do not know
