"""Puts the parts of reporting together, and shows them each change of a session or a message."""

import asyncio
from collections.abc import Callable

from loopkeeper_api.message import Message
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.kube import Kube
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.store import Change, Store
from loopkeeper_api.session import Session
from loopkeeper_operator.intake.index import Sessions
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


class Reporter:
    """To be made once the caches are filled, and before the first status is written."""

    def __init__(
        self,
        outbox: Outbox,
        kube: Kube,
        sessions: Sessions,
        messages: Store[Message],
        config: LiveConfig,
        events: Recorder,
    ) -> None:
        self._outbox, self._sessions, self._messages = outbox, sessions, messages
        records, notes = SessionRecords(kube, sessions, outbox.clock.now()), MessageRecords(kube, messages)
        self.announcer = Announcer(records, outbox, config, events)
        self._questions = Questions(records, messages, outbox, config, events)
        failures = Failures(records, messages, outbox, config, events)
        replies = Replies(records, notes, outbox, config, events)
        label = InputLabel(records, sessions, outbox, config)
        commands, old = Commands(records, notes, config, outbox.clock), OldSessions(records)
        reactor = Reactor(outbox, config)

        self._queues = [commands.queue, old.queue]
        self._on_session: list[Callable[[Session], None]] = [
            part.consider for part in (self._questions, commands, failures, replies, self.announcer, label, old)
        ]
        self._on_deletion = [
            self.announcer.forget,
            failures.forget,
            label.forget,
            DeletedSessions(records, outbox, config).forget,
        ]
        self._on_message: list[Callable[[Message], None]] = [
            part.consider_message for part in (commands, replies, Notices(notes, outbox, config))
        ]
        sessions.listeners += [self._session_changed, reactor.session_changed]
        messages.listeners += [self._message_changed, reactor.message_changed]

    async def run(self) -> None:
        self.reconsider()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._outbox.run())
            for queue in self._queues:
                tasks.create_task(queue.run())

    def credentials_changed(self) -> None:
        self.announcer.credentials_changed()
        self._outbox.retry_now()

    def reconsider(self) -> None:
        for session in self._sessions.objects.values():
            self._session_changed(Change.PUT, session, None)
        for message in self._messages.objects.values():
            self._message_changed(Change.PUT, message, None)

    def _session_changed(self, change: Change, session: Session, _: Session | None) -> None:
        for show in self._on_session if change is Change.PUT else self._on_deletion:
            show(session)

    def _message_changed(self, change: Change, message: Message, _: Message | None) -> None:
        if change is Change.PUT:
            for show in self._on_message:
                show(message)
        if message.spec.answers and (session := self._sessions.get(message.spec.session)):
            self._questions.consider(session)
