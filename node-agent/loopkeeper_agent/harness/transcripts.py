"""Reading the JSON-lines files in which a coding agent keeps its conversations."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from loopkeeper_agent.harness.framing import message_id
from loopkeeper_agent.harness.json_lines import UNKNOWN_SHAPE, NewLines
from loopkeeper_agent.host.client import HostClient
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
            lines = NewLines(self._host, path, self._offsets.get(path, 0), size)
            async for line in lines:
                entry = self._entry(line)
                self.turn = entry.turn or self.turn
                if found := message_id(entry.said):
                    self.heard.add(found)
            self._offsets[path] = lines.offset

    async def last_turn(self, path: Path, size: int) -> Turn | None:
        """None if nothing was ever said. It reads from the end, as a transcript can be huge."""
        tail = _FIRST_TAIL
        while True:
            turn = None
            async for line in NewLines(self._host, path, max(size - tail, 0), size):
                turn = self._entry(line).turn or turn
            if turn or tail >= size:
                return turn
            tail *= 8

    def _entry(self, line: Json) -> Entry:
        try:
            return self._meaning(line)
        except UNKNOWN_SHAPE:
            return Entry()
