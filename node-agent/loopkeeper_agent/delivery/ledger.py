"""messages.jsonl: every attempt to deliver a message, written before it is made, and how it ended."""

import structlog
from pydantic import ValidationError

from loopkeeper_agent.host.lines import LineFile
from loopkeeper_api.message import Progress
from loopkeeper_api.meta import Model
from loopkeeper_api.names import digest
from loopkeeper_api.turns import Reply

log = structlog.get_logger()

KEPT = 2000  # finished messages. An older one that is restored from a backup is delivered again.
_SPARE_LINES = 1000


def message_id(key: str, text: str) -> str:
    """Free of uids, so that a restored message is known again."""
    return digest(f"{key}\0{text}", 16)


def message_key(name: str) -> str:
    return f"message {name}"


class LedgerEntry(Model):
    """A later line for an id replaces the earlier ones."""

    id: str
    name: str | None = None  # the SessionMessage, if it is one
    uid: str = ""  # of that message, and of its session
    session_uid: str = ""
    kind: str = ""  # "answer", "compact" or "carry on", if it is neither an ordinary message nor the prompt
    attempts: int = 0
    earlier_attempts: int = 0  # for a message of this name and text that failed and was deleted
    refusals: int = 0  # attempts that a live harness dropped
    in_flight: bool = False
    run: int = 0
    conversation: str | None = None
    pane: str = ""  # server and pane id
    at: float = 0
    end: Progress | None = None
    reply: Reply | None = None  # until the message's status has it

    @property
    def tag(self) -> str:
        return f"{self.id}-{self.attempts}"


class Ledger:
    def __init__(self, file: LineFile) -> None:
        self.entries: dict[str, LedgerEntry] = {}  # the one that was written last comes last
        self.in_flight: LedgerEntry | None = None
        self.last_input_at = 0.0  # when the harness was last given something that starts a turn
        self._file, self._lines = file, 0

    async def load(self) -> None:
        for line in await self._file.read():
            try:
                self._put(LedgerEntry.model_validate_json(line))
            except ValidationError:  # cut short by a power failure
                log.warning("ledger.torn_line")

    async def write(self, entry: LedgerEntry, **changes: object) -> LedgerEntry:
        entry = entry.model_copy(update=changes)
        await self._file.append(_line(entry))
        self._put(entry)
        if self._lines > min(len(self.entries), KEPT) * 2 + _SPARE_LINES:
            await self._compact()
        return entry

    def _put(self, entry: LedgerEntry) -> None:
        self.entries.pop(entry.id, None)
        self.entries[entry.id] = entry
        self._lines += 1
        if entry.in_flight:
            self.in_flight = entry
        elif self.in_flight and self.in_flight.id == entry.id:
            self.in_flight = None
        if entry.end and entry.kind not in ("answer", "compact"):
            self.last_input_at = max(self.last_input_at, entry.at)

    async def _compact(self) -> None:
        """A prompt stays for ever, since its resource would otherwise bring it back."""
        old = {entry.id for entry in list(self.entries.values())[:-KEPT] if entry.name or entry.kind}
        kept = {id: entry for id, entry in self.entries.items() if id not in old or entry.in_flight}
        await self._file.replace([_line(entry) for entry in kept.values()])
        self.entries, self._lines = kept, len(kept)


def _line(entry: LedgerEntry) -> str:
    return entry.model_dump_json(by_alias=True, exclude_defaults=True)
