"""The one reader and writer of session.json."""

import json
from collections.abc import Collection

from pydantic import ValidationError

from loopkeeper_agent.harness.base import CannotStart, Place
from loopkeeper_agent.session.record import FORMAT, Record


class SessionStore:
    def __init__(self, place: Place) -> None:
        self.record = Record()
        self.lost = False  # the directory has been used, and its record is missing or damaged
        self.used = False
        self._unsaved = False
        self._host, self._dir = place.host, place.dir

    async def load(self, names: Collection[str] | None = None) -> None:
        """Raises CannotStart for the record of a later release, which must not be overwritten.

        `names` are what the session's directory holds, if the caller has just listed it.
        """
        names = await self._host.names(self._dir.root) if names is None else names
        self.used = bool({self._dir.record.name, self._dir.events.name, self._dir.ledger.name} & set(names))
        self.record, self.lost, self._unsaved = Record(), False, False
        if not self.used:
            return
        stored = await self._host.read(self._dir.record) or b""
        try:
            self.record = Record.model_validate_json(stored)
        except ValidationError:
            if _is_from_later_release(stored):
                problem = f"{self._dir.record} is from a later release; upgrade loopkeeper"
                raise CannotStart("RecordUnreadable", problem) from None
            self.lost = True

    def stage(self, record: Record) -> None:
        """Leave the write to the next `save`, so that a start waits for one sync and not two.

        Only for a change that the next agent would make again by itself.
        """
        self.record, self._unsaved = record, self._unsaved or record != self.record

    async def save(self, record: Record) -> None:
        """What is in memory changes only once it is valid and on disk."""
        if record == self.record and not (self.lost or self._unsaved):
            return
        text = record.model_dump_json(by_alias=True, indent=1)
        Record.model_validate_json(text)
        if self.lost and (damaged := await self._host.read(self._dir.record)):
            await self._host.write(self._dir.record.with_suffix(".damaged"), damaged.decode(errors="replace"))
        await self._host.write(self._dir.record, text, sync=True)
        self.record, self.lost, self.used, self._unsaved = record, False, True, False


def _is_from_later_release(stored: bytes) -> bool:
    try:
        return bool(json.loads(stored)["format"] > FORMAT)
    except (ValueError, LookupError, TypeError):
        return False
