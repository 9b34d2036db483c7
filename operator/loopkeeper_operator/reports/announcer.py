"""Posts each session's announcement exactly once, and keeps its status block current."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import structlog
from prometheus_client import Counter

from loopkeeper_api.meta import find_condition
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.settings import setting
from loopkeeper_api.session import Session
from loopkeeper_operator.forge_errors import BadCredentials, ForgeError, Refused
from loopkeeper_operator.intake.index import current_item
from loopkeeper_operator.reports import announcement
from loopkeeper_operator.reports.announcement import ANNOUNCED, Announcement, exemption, next_write, no_terminal
from loopkeeper_operator.reports.comments import hidden_key
from loopkeeper_operator.reports.forge import Comment, Place
from loopkeeper_operator.reports.outbox import Outbox
from loopkeeper_operator.reports.pace import Priority
from loopkeeper_operator.reports.records import SessionRecords, Shown

log = structlog.get_logger()

ANNOUNCEMENTS = Counter("loopkeeper_announcements", "Announcements posted or found.")
FAILURES = Counter("loopkeeper_announcement_failures", "Failed attempts to announce.", ["reason"])

_PENDING = Announcement.missing("Pending", "the attach commands are posted once the tmux session exists")
_FINAL, _BAD_CREDENTIALS, _RETRYING = "Refused", "BadCredentials", "Retrying"
_GONE = (404, 410)


class Announcer:
    def __init__(self, records: SessionRecords, outbox: Outbox, config: LiveConfig, events: Recorder) -> None:
        self.listeners: list[Callable[[str], None]] = []  # get the name of a session for which `answer` has changed
        self._records, self._outbox, self._config, self._events = records, outbox, config, events
        self._troubles: dict[str, Announcement] = {}  # by uid
        self._warned = False
        for session in records.store.objects.values():  # what an earlier operator left in the status
            old = find_condition(session.status.conditions, ANNOUNCED)
            if old and old.reason in (_FINAL, _BAD_CREDENTIALS, _RETRYING):
                self._troubles[session.metadata.uid] = Announcement.missing(old.reason, old.message)

    def answer(self, session: Session) -> Announcement:
        """What the status should say."""
        record = self._records.of(session)
        url = record.announcement.url if record.announcement else session.status.announcement_url
        if session.status.announced or record.shown.terminal:
            return Announcement.posted(url)
        why = self._exemption(session) or no_terminal(session, self._config.current)
        return replace(why or self._troubles.get(session.metadata.uid, _PENDING), url=url)

    def consider(self, session: Session) -> None:
        if exempt := self._exemption(session):
            self.forget(session)  # switching it off and on again is how a person asks for another try
            if exempt.condition.reason == "NoCredentials" and not self._warned:
                self._warned = True
                said = f"sessions are not announced: {exempt.condition.message}"
                log.warning(f"{self._outbox.forge.provider}.no_credentials", message=said)
        elif due := self._due(session):
            self._outbox.put(f"announcement {session.name}", due[0], partial(self._write, session.name), due[1])

    def forget(self, session: Session) -> None:
        self._troubles.pop(session.metadata.uid, None)

    def credentials_changed(self) -> None:
        self._warned = False
        self._troubles = {uid: said for uid, said in self._troubles.items() if said.condition.reason != _FINAL}
        for session in self._records.store.objects.values():
            if not session.status.announced:
                self._tell(session)

    def _exemption(self, session: Session) -> Announcement | None:
        return exemption(session, self._config.current, self._outbox.forge.obstacle(session.item))

    def _due(self, session: Session) -> tuple[Priority, float] | None:
        if self._troubles.get(session.metadata.uid, _PENDING).condition.reason == _FINAL:
            return None
        return next_write(session, self._records.of(session), self._config.current, self._outbox.clock.now())

    async def _write(self, name: str) -> float | None:
        session = self._records.store.get(name)
        if not session or self._exemption(session) or not (due := self._due(session)):
            return None
        record = self._records.of(session)
        if due[0] is Priority.ANNOUNCEMENT and due[1] >= 1:
            return due[1]  # it is too early for the early comment
        try:
            if record.announcement:
                await self._edit(session, record.announcement.id)
            else:
                await self._find_or_post(session)
        except ForgeError as error:
            if not record.shown.terminal:
                self._failed(session, error)
            elif isinstance(error, Refused):  # tried again at the next change
                self._events.emit(session, "report.refused", f"the status was not updated: {error}", warning=True)
                await self._records.update(session, lambda _: {"shown": self._rendered(session)[0]})
            if not isinstance(error, Refused):
                raise
            return None
        self.forget(session)
        latest = self._records.store.get(name)
        if latest and not record.shown.terminal and (answer := self.answer(latest)).announced:
            ANNOUNCEMENTS.inc()
            self._events.emit(session, "session.announced", f"announced at {answer.url}")
        return None

    def _rendered(self, session: Session) -> tuple[Shown, str]:
        config, heard = self._config.current, self._outbox.forge.hears(current_item(session))
        shown = announcement.to_show(session, self._records.of(session), config)
        embedded = bool(setting("LOCAL_DIR"))
        return shown, announcement.comment(session, config, embedded=embedded, terminal=shown.terminal, heard=heard)

    async def _find(self, session: Session) -> Comment | None:
        return await self._outbox.find(Place(current_item(session)), hidden_key("announcement", session), None)

    async def _find_or_post(self, session: Session) -> None:
        key, had_terminal = hidden_key("announcement", session), self._records.of(session).shown.terminal
        inherited = self._records.is_inherited(session) and not had_terminal
        found = await self._outbox.recover(key, self._find(session), inherited=inherited)
        shown, body = self._rendered(session := self._records.store.get(session.name) or session)
        if found:
            posted = found.posted
            if found.body != body:
                shown = Shown(terminal=had_terminal or announcement.HAS_TERMINAL in found.body, headline="unknown")
        elif had_terminal:
            await self._records.update(session, lambda _: {"announcement_deleted": True})
            return
        else:
            posted = await self._outbox.post(Place(current_item(session)), key, body)
        await self._records.update(session, lambda _: {"announcement": posted, "shown": shown})

    async def _edit(self, session: Session, id: int) -> None:
        shown, body = self._rendered(session)
        try:
            await self._outbox.write(self._outbox.forge.edit(current_item(session), id, body))
        except Refused as error:
            if error.status not in _GONE:
                raise
            # Deleted, or its issue was transferred: the next write looks for it.
            shown = shown.model_copy(update={"terminal": self._records.of(session).shown.terminal})
            await self._records.update(session, lambda _: {"announcement": None, "shown": shown})
        else:
            await self._records.update(session, lambda _: {"shown": shown})

    def _failed(self, session: Session, error: ForgeError) -> None:
        said = None
        match error:
            case Refused():
                way_out = (
                    "check that the item exists and that the credentials may comment on it, "
                    "then set spec.announce to false and back to try again"
                )
                answer = Announcement.missing(_FINAL, f"{error}; {way_out}")
            case BadCredentials():
                answer = Announcement.missing(
                    _BAD_CREDENTIALS, f"{error}; it is tried again when the credentials change"
                )
            case _:
                away = f"{self._outbox.forge.name} is not answering or is limiting us; see the session's events"
                answer, said = Announcement.missing(_RETRYING, away), f"{error}; it is tried again"
        FAILURES.labels(answer.condition.reason).inc()
        if answer != self._troubles.get(session.metadata.uid):
            self._troubles[session.metadata.uid] = answer
            self._events.emit(session, "session.announce_failed", said or answer.condition.message, warning=True)
            self._tell(session)

    def _tell(self, session: Session) -> None:
        for listener in self.listeners:
            listener(session.name)
