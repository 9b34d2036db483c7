"""messages.jsonl: every attempt to deliver a message, written before it is made, and how it ended."""

from pathlib import Path

import structlog
from pydantic import ValidationError

from loopkeeper_agent.host_client import HostClient
from loopkeeper_api.message import Progress
from loopkeeper_api.meta import Model
from loopkeeper_api.names import digest

log = structlog.get_logger()


def letter_id(key: str, text: str) -> str:
    """Free of uids, so that a restored message is known again."""
    return digest(f"{key}\0{text}", 16)


def message_key(name: str) -> str:
    return f"message {name}"


class Entry(Model):
    """A later line for an id replaces the earlier ones."""

    id: str
    name: str | None = None  # the SessionMessage, if it is one
    attempts: int = 0
    refusals: int = 0  # attempts that a live harness let fall
    in_flight: bool = False
    run: int = 0
    pane: str = ""  # server and pane id
    at: float = 0
    end: Progress | None = None

    @property
    def tag(self) -> str:
        return f"{self.id}-{self.attempts}"


class Ledger:
    def __init__(self, host: HostClient, path: Path) -> None:
        self.entries: dict[str, Entry] = {}
        self._host, self._path = host, path
        self._torn = False

    async def load(self) -> None:
        data = await self._host.read(self._path) or b""
        self._torn = bool(data) and not data.endswith(b"\n")
        for line in data.splitlines():
            try:
                entry = Entry.model_validate_json(line)
            except ValidationError:  # cut short by a power failure
                log.warning("ledger.torn_line", path=str(self._path))
            else:
                self.entries[entry.id] = entry

    async def write(self, entry: Entry, **changes: object) -> Entry:
        entry = entry.model_copy(update=changes)
        line = entry.model_dump_json(by_alias=True, exclude_defaults=True)
        await self._host.append(self._path, "\n" * self._torn + line + "\n")
        self._torn = False
        self.entries[entry.id] = entry
        return entry
