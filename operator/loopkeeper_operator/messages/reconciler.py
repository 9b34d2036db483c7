"""The single writer of messages' order. One session's messages are reconciled at a time."""

import asyncio

from loopkeeper_api.message import Message, MessagePhase, MessageStatus
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.kube import MESSAGES, Kube, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.queue import WorkQueue, soonest
from loopkeeper_api.runtime.store import Change, Store
from loopkeeper_api.session import Session
from loopkeeper_operator import metrics
from loopkeeper_operator.intake.handling import CARRIES
from loopkeeper_operator.messages.holding import DROPPED
from loopkeeper_operator.messages.sequencing import Sequencer

_CATCH_UP = 0.1  # for the watch of sessions, when it turns out to lag
_QUIET = 0.5  # status.lastSequence is written this long after a message, out of its way


class MessageReconciler:
    def __init__(
        self,
        kube: Kube,
        sessions: Store[Session],
        messages: Store[Message],
        config: LiveConfig,
        events: Recorder,
        clock: Clock,
    ) -> None:
        self._kube, self._sessions, self._messages = kube, sessions, messages
        self._config, self._events, self._clock = config, events, clock
        self._queue = WorkQueue("messages", self._reconcile, workers=8, expected=(KubeError,))
        self._counters = WorkQueue("sequences", self._record_last_sequence, workers=2, expected=(KubeError,))
        self._arrived: dict[str, float] = {}
        messages.listeners.append(self._message_changed)
        sessions.listeners.append(self._session_changed)
        config.listeners.append(self._wake_all)

    async def run(self) -> None:
        self._wake_all()
        await asyncio.gather(self._queue.run(), self._counters.run())

    def _wake_all(self) -> None:
        for message in self._messages.objects.values():
            self._queue.add(message.spec.session)

    def _message_changed(self, change: Change, message: Message, old: Message | None) -> None:
        self._queue.add(message.spec.session)
        if change is not Change.PUT:
            self._arrived.pop(message.name, None)
        elif not old and not message.finished:
            self._arrived[message.name] = self._clock.monotonic()

    def _session_changed(self, change: Change, session: Session, old: Session | None) -> None:
        if self._messages.find(session.name):
            self._queue.add(session.name)

    async def _reconcile(self, name: str) -> float | None:
        session = self._sessions.get(name)
        sequencer = Sequencer(name, session, self._messages.find(name), self._config.current, self._clock.now())
        writes = [(message, status) for message, status in sequencer.statuses() if status != message.status]
        orphans = [m for m in sequencer.messages if m.status.phase.finished and _outlived(m, session)]
        gives_up = any(status.phase is MessagePhase.FAILED and not m.finished for m, status in writes)
        if (orphans or gives_up) and not await self._is_current(name, session):
            return _CATCH_UP
        await self._store_first(sequencer)
        # Answers hurry and endings can wait. The rest keep their order, in which the agent hears of them.
        for message, status in sorted(writes, key=lambda write: (write[0].finished, not write[0].spec.answers)):
            await self._write(session, message, status)
        if session and sequencer.last > (session.status.last_sequence or 0):
            self._counters.add_after(name, _QUIET)
        for message in orphans:
            await self._kube.delete(MESSAGES, message)
        return soonest(sequencer.again, await self._prune(name))

    async def _store_first(self, sequencer: Sequencer) -> None:
        """After a crash, the statuses would not show that these are missing."""
        for name, keys in sequencer.carried.items():
            patch = {"metadata": {"annotations": {CARRIES: " ".join(keys)}}}
            self._messages.put(await self._kube.patch(MESSAGES, name, patch))
        for notice in sequencer.notices:
            try:
                await self._kube.create(MESSAGES, notice)
            except KubeError as error:
                if error.status != 409:
                    raise

    async def _is_current(self, name: str, cached: Session | None) -> bool:
        """Sessions and messages come by separate watches, so look again before doing what cannot be undone."""
        fresh = await self._sessions.read(name)
        return _identity(fresh) == _identity(cached)

    async def _write(self, session: Session | None, message: Message, status: MessageStatus) -> None:
        changes = status.changes_from(message.status)
        try:
            # Giving up, or wiping the agent's report, must not overtake a receipt.
            careful = "observed" in changes or (status.phase is MessagePhase.FAILED and not message.finished)
            await self._messages.set_status(message, changes, unchanged=careful)
        except KubeError as error:
            if error.status == 404:
                return
            raise
        if "phase" not in changes or not status.phase.finished:
            return
        metrics.MESSAGES_FINISHED.labels(status.phase).inc()
        arrived = self._arrived.pop(message.name, None)
        if arrived and status.phase is MessagePhase.DELIVERED:
            metrics.DELIVERY_SECONDS.observe(self._clock.monotonic() - arrived)
        given_up = status.phase is MessagePhase.FAILED and status.reason not in DROPPED
        if session and given_up and not message.finished:  # the agent reports its own
            self._events.emit(session, "message.failed", f"{message.name}: {status.message}", warning=True)

    async def _record_last_sequence(self, name: str) -> None:
        last = max((m.status.sequence or 0 for m in self._messages.find(name)), default=0)
        if (session := self._sessions.get(name)) and last > (session.status.last_sequence or 0):
            await self._sessions.set_status(session, {"lastSequence": last})

    async def _prune(self, name: str) -> float | None:
        keep, again = self._config.current.messages.prune_after, None
        for message in self._messages.find(name):
            if not message.status.finished_at:
                continue
            if (left := self._clock.seconds_left(message.status.finished_at, keep)) > 0:
                again = soonest(again, left)
            else:
                await self._record_last_sequence(name)  # or its number could be given out again
                await self._kube.delete(MESSAGES, message)
        return again


def _outlived(message: Message, session: Session | None) -> bool:
    return message.status.session_uid not in (None, session and session.metadata.uid)


def _identity(session: Session | None) -> tuple[str, int] | None:
    return (session.metadata.uid, session.metadata.generation) if session else None
