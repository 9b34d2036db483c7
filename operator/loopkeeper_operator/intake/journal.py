"""What the forge has asked of a session so far, kept in an annotation.

Events come late, twice, and by two ways. Each change to a session is written together with its entry here, on
condition that nobody wrote in between, so that every receiver and the poller can tell new from old.
"""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from functools import lru_cache

from pydantic import AwareDatetime, TypeAdapter, ValidationError

from loopkeeper_api.labels import GROUP
from loopkeeper_api.meta import Model
from loopkeeper_api.session import Session

JOURNAL = f"{GROUP}/journal"

_KEPT = 50
# A webhook gives the time when the item was last updated, the poller the time of the event itself.
_DRIFT = timedelta(seconds=2)


class Act(StrEnum):
    LABELED = "labeled"  # or assigned
    REOPENED = "reopened"
    CLOSED = "closed"
    START = "start"
    STOP = "stop"
    PAUSE = "pause"
    RESUME = "resume"
    LINKED = "linked"
    UNLINKED = "unlinked"


class JournalEntry(Model):
    act: Act
    at: AwareDatetime
    comment: str | None = None  # the handle of the comment that held the command
    choice: str | None = None  # the harness or profile that a label named
    pull: str | None = None  # the key of the pull request that was linked or unlinked
    own_branch: bool | None = None  # it was linked for its branch, and not for its description

    @property
    def topic(self) -> str:
        """Only entries on one topic can overrule each other."""
        return self.pull or ("paused" if self.act in (Act.PAUSE, Act.RESUME) else "state")

    @property
    def starts(self) -> bool:
        return self.act in (Act.LABELED, Act.START)

    @property
    def closes(self) -> bool:
        return self.act in (Act.CLOSED, Act.STOP)

    def is_before(self, other: "JournalEntry") -> bool:
        """The forge's times are whole seconds. Within one, only comments have an order that we can know."""
        if self.at == other.at and self.comment and other.comment:
            mine, theirs = self._comment_id, other._comment_id
            return (len(mine), mine) < (len(theirs), theirs)
        return self.at < other.at

    def is_same(self, other: "JournalEntry") -> bool:
        mine, theirs = ((each.act, each.at, each.pull, each.choice, each._comment_id) for each in (self, other))
        return mine == theirs

    @property
    def _comment_id(self) -> str:
        return (self.comment or "").rpartition("/")[2]


@dataclass(frozen=True)
class Journal:
    entries: tuple[JournalEntry, ...] = ()

    @staticmethod
    def of(session: Session) -> "Journal":
        return Journal.parse(session.metadata.annotations.get(JOURNAL, "[]"))

    @staticmethod
    @lru_cache(maxsize=1024)
    def parse(text: str) -> "Journal":
        try:
            return Journal(_ENTRIES.validate_json(text))
        except ValidationError:  # edited by hand
            return Journal()

    def text(self) -> str:
        return json.dumps([entry.wire() for entry in self.entries], separators=(",", ":"))

    def latest(self, topic: str = "state") -> JournalEntry | None:
        return next((entry for entry in reversed(self.entries) if entry.topic == topic), None)

    def has(self, entry: JournalEntry) -> bool:
        last = self.latest(entry.topic)
        alike = last and not entry.comment and (last.act, last.choice) == (entry.act, entry.choice)
        if last and alike and abs(last.at - entry.at) <= _DRIFT:
            return True
        return any(map(entry.is_same, self.entries))

    def overrules(self, entry: JournalEntry) -> bool:
        last = self.latest(entry.topic)
        return last is not None and entry.is_before(last)

    def closed_at(self, time: datetime) -> bool:
        """Whether the session stood closed then."""
        so_far = [entry for entry in self.entries if entry.topic == "state" and entry.at <= time]
        return bool(so_far) and so_far[-1].closes

    def plus(self, entry: JournalEntry) -> "Journal":
        entries = sorted([*self.entries, entry], key=lambda e: e.at)
        # However old, the last word on the state and on pausing stays.
        last = {e.topic: e for e in entries if not e.pull}.values()
        return Journal((*(e for e in entries[:-_KEPT] if e in last), *entries[-_KEPT:]))


_ENTRIES = TypeAdapter(tuple[JournalEntry, ...])
