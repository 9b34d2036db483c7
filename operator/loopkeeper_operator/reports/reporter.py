"""Puts the parts of reporting together, and shows them each change of a session or a message."""

import asyncio
from collections.abc import Callable, Sequence

from loopkeeper_api.message import Message
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.kube import Kube
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.store import Change, Store
from loopkeeper_api.session import Session
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.reports.announcement import Announcement
from loopkeeper_operator.reports.announcer import Announcer
from loopkeeper_operator.reports.commands import Commands
from loopkeeper_operator.reports.deletion import DeletedSessions
from loopkeeper_operator.reports.failures import Failures
from loopkeeper_operator.reports.labels import InputLabel
from loopkeeper_operator.reports.notices import Notices
from loopkeeper_operator.reports.outbox import Outbox
from loopkeeper_operator.reports.questions import Questions
from loopkeeper_operator.reports.reactions import Reactor
from loopkeeper_operator.reports.records import MessageRecords, SessionRecords
from loopkeeper_operator.reports.replies import Replies
from loopkeeper_operator.reports.upgrade import OldSessions


class _ForgeReports:
    """The parts that write to one forge, about the sessions of its items."""

    def __init__(
        self,
        outbox: Outbox,
        records: SessionRecords,
        notes: MessageRecords,
        sessions: Sessions,
        config: LiveConfig,
        events: Recorder,
    ) -> None:
        self.outbox, self.announcer = outbox, Announcer(records, outbox, config, events)
        self.questions = Questions(records, notes.store, outbox, config, events)
        failures = Failures(records, notes.store, outbox, config, events)
        replies = Replies(records, notes, outbox, config, events)
        label, reactor = InputLabel(records, sessions, outbox, config), Reactor(outbox, config)
        self.on_session: list[Callable[[Session], None]] = [
            part.consider for part in (self.questions, failures, replies, self.announcer, label)
        ]
        self.on_deletion = [
            part.forget for part in (self.announcer, failures, label, DeletedSessions(records, outbox, config))
        ]
        self.on_message = [replies.consider_message, Notices(notes, outbox, config).consider_message]
        sessions.listeners.append(reactor.session_changed)
        notes.store.listeners.append(reactor.message_changed)


class Reporter:
    """To be made once the caches are filled, and before the first status is written."""

    def __init__(
        self,
        outboxes: Sequence[Outbox],
        kube: Kube,
        sessions: Sessions,
        messages: Store[Message],
        config: LiveConfig,
        events: Recorder,
    ) -> None:
        self._sessions, self._messages, clock = sessions, messages, outboxes[0].clock
        sessions.listeners.append(self._session_changed)
        messages.listeners.append(self._message_changed)
        records, notes = SessionRecords(kube, sessions, clock.now()), MessageRecords(kube, messages)
        self._forges = {
            outbox.forge.provider: _ForgeReports(outbox, records, notes, sessions, config, events)
            for outbox in outboxes
        }
        self._commands, self._old = Commands(records, notes, config, clock), OldSessions(records)
        self._queues = [self._commands.queue, self._old.queue]

    def announcement(self, session: Session) -> Announcement:
        """What the status should say."""
        return self._forges[session.item.forge].announcer.answer(session)

    def on_announcement(self, listener: Callable[[str], None]) -> None:
        """It gets the name of a session whose `announcement` has changed while the session has not."""
        for forge in self._forges.values():
            forge.announcer.listeners.append(listener)

    async def run(self) -> None:
        self.reconsider()
        async with asyncio.TaskGroup() as tasks:
            for forge in self._forges.values():
                tasks.create_task(forge.outbox.run())
            for queue in self._queues:
                tasks.create_task(queue.run())

    def credentials_changed(self, provider: str) -> None:
        self._forges[provider].announcer.credentials_changed()
        self._forges[provider].outbox.retry_now()

    def reconsider(self) -> None:
        for session in self._sessions.objects.values():
            self._session_changed(Change.PUT, session, None)
        for message in self._messages.objects.values():
            self._message_changed(Change.PUT, message, None)

    def _session_changed(self, change: Change, session: Session, _: Session | None) -> None:
        forge = self._forges[session.item.forge]
        on_session = [*forge.on_session, self._commands.consider, self._old.consider]
        for show in on_session if change is Change.PUT else forge.on_deletion:
            show(session)

    def _message_changed(self, change: Change, message: Message, _: Message | None) -> None:
        if change is Change.PUT:
            self._commands.consider_message(message)
            for forge in self._forges.values():  # a linked pull request may be on another forge than its session
                for show in forge.on_message:
                    show(message)
        if message.spec.answers and (session := self._sessions.get(message.spec.session)):
            self._forges[session.item.forge].questions.consider(session)
