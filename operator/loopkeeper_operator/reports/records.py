"""What has been said on the forge, kept in an annotation of the session or the message that it was about.

An annotation, because a backup restores those and not the status.
"""

import asyncio
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from pydantic import AwareDatetime, ValidationError

from loopkeeper_api.labels import GROUP
from loopkeeper_api.message import Message
from loopkeeper_api.meta import Json, Model, Resource
from loopkeeper_api.runtime.kube import MESSAGES, SESSIONS, Kind, Kube
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Session
from loopkeeper_api.turns import QuestionKind
from loopkeeper_operator.intake.index import current_item
from loopkeeper_operator.reports.forge import Posted

REPORTED = f"{GROUP}/reported"
_LABELED = f"{GROUP}/labeled"  # where releases without REPORTED noted the label


class Shown(Model):
    """What the announcement says."""

    terminal: bool = False
    closed: bool = False
    headline: str = ""  # a digest
    figures: str = ""  # likewise


class Asked(Model):
    """A question. The entry is written before its comment, so that no restart loses sight of one."""

    id: str
    kind: QuestionKind
    began: AwareDatetime
    comment: Posted | None = None
    refused: bool = False  # by the forge
    partial: bool = False  # the comment does not show all of it
    ended: AwareDatetime | None = None  # set once the comment says so
    answered_here: bool = False

    @property
    def in_doubt(self) -> bool:
        return not (self.comment or self.refused)


class ToldFailure(Model):
    occasion: str
    at: AwareDatetime


class Labeled(Model):
    """Written before the label is put on, so that no restart leaves one behind."""

    item: str
    name: str
    done: bool = False


class SessionRecord(Model):
    announcement: Posted | None = None
    announcement_deleted: bool = False
    shown: Shown = Shown()
    questions: tuple[Asked, ...] = ()
    failures: tuple[ToldFailure, ...] = ()
    labels: tuple[Labeled, ...] = ()
    prompt_replied: bool = False
    agent_comments: tuple[int, ...] = ()  # each has stood in for a reply, and stands in for no second one
    # For a session from before there were reports: when we met it, and what it was doing. See upgrade.py.
    met: AwareDatetime | None = None
    dormant: str | None = None


class MessageRecord(Model):
    decided: bool = False
    obeyed: bool = False
    notice: str | None = None  # what its author is to be told
    warns_of: str | None = None  # the id of the question that the notice calls ambiguous
    told: bool = False
    comment: Posted | None = None  # the notice
    replied: bool = False


R = TypeVar("R", bound=Resource)
M = TypeVar("M", bound=Model)


class _Records(Generic[R, M]):
    def __init__(self, kube: Kube, kind: Kind, store: Store[R]) -> None:
        self.store = store
        self._kube, self._kind = kube, kind
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._inherited = {each.metadata.uid for each in store.objects.values()}

    def of(self, resource: R) -> M:
        raise NotImplementedError

    def is_inherited(self, resource: R) -> bool:
        """Whether the operator before this one may have been working on it."""
        return resource.metadata.uid in self._inherited

    async def update(self, resource: R, change: Callable[[M], Json], labels: Json | None = None) -> None:
        """`change` gives the fields to replace. A resource that has been deleted since is left alone."""
        async with self._locks.setdefault(resource.name, asyncio.Lock()):
            latest = self.store.get(resource.name)
            if latest and latest.metadata.uid == resource.metadata.uid:
                record = self.of(latest)
                text = record.model_copy(update=change(record)).model_dump_json(by_alias=True, exclude_defaults=True)
                metadata = {"labels": labels or {}, "annotations": {REPORTED: text, _LABELED: None}}
                await self.patch(latest, {"metadata": metadata})

    async def patch(self, resource: R, merge: Json) -> None:
        merge = merge | {"metadata": merge.get("metadata", {}) | {"uid": resource.metadata.uid}}
        self.store.put(await self._kube.patch(self._kind, resource.name, merge))


class SessionRecords(_Records[Session, SessionRecord]):
    """To be made before the first status is written: a session from before there were reports has no stage."""

    def __init__(self, kube: Kube, sessions: Store[Session], now: datetime) -> None:
        super().__init__(kube, SESSIONS, sessions)
        known = [session for session in sessions.objects.values() if session.status.conditions]
        self._inherited = {session.metadata.uid for session in known}
        self._old = {session.metadata.uid for session in known if not session.status.stage}
        self._first_met = SessionRecord(met=now, dormant="")

    def of(self, resource: Session) -> SessionRecord:
        notes, announced = resource.metadata.annotations, resource.status.announced
        if REPORTED in notes and (record := _parse_session(notes[REPORTED])):
            return record
        if not (announced or resource.metadata.uid in self._old or _LABELED in notes):
            return _NOTHING_SAID
        labels = (Labeled(item=str(current_item(resource)), name=notes[_LABELED]),) if _LABELED in notes else ()
        return self._first_met.model_copy(update={"shown": Shown(terminal=announced), "labels": labels})


class MessageRecords(_Records[Message, MessageRecord]):
    def __init__(self, kube: Kube, messages: Store[Message]) -> None:
        super().__init__(kube, MESSAGES, messages)

    def of(self, resource: Message) -> MessageRecord:
        return message_record(resource)

    async def create(self, body: Json) -> None:
        self.store.put(await self._kube.create(MESSAGES, body))


def message_record(message: Message) -> MessageRecord:
    try:
        return MessageRecord.model_validate_json(message.metadata.annotations.get(REPORTED, "{}"))
    except ValidationError:  # edited by hand
        return MessageRecord()


@lru_cache(maxsize=1024)
def _parse_session(text: str) -> SessionRecord | None:
    try:
        return SessionRecord.model_validate_json(text)
    except ValidationError:  # edited by hand
        return None


_NOTHING_SAID = SessionRecord()
