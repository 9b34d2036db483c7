"""Which work items are due for a reconcile."""

from collections.abc import Awaitable, Callable, Iterable

from loopkeeper_api.lease import AgentLease
from loopkeeper_api.message import Message
from loopkeeper_api.profiles import settings_for
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.queue import WorkQueue
from loopkeeper_api.runtime.store import Change
from loopkeeper_api.session import Session
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.scheduling.capacity import rank
from loopkeeper_operator.sessions import stage


class SessionQueue:
    """Until `run`, nothing needs to be noted: that begins with every session."""

    def __init__(self, sessions: Sessions, config: LiveConfig) -> None:
        self._sessions, self._config = sessions, config
        self._queue: WorkQueue | None = None
        sessions.listeners.append(lambda _change, session, _old: self._add(session))
        config.listeners.append(self._wake_all)
        config.refusal_listeners.append(lambda: self._in_order(sessions.on_node("")))

    async def run(self, reconcile: Callable[[str], Awaitable[float | None]]) -> None:
        # Fewer workers than connections, so that a rush of sessions leaves room for messages.
        self._queue = WorkQueue("sessions", reconcile, workers=8, expected=(KubeError,))
        self._wake_all()
        await self._queue.run()

    def wake(self, name: str) -> None:
        if session := self._sessions.get(name):
            self._add(session)

    def node_changed(self, node: str) -> None:
        # A closed session that has no node may have its directory on this one.
        self._in_order([*self._sessions.on_node(node), *self._sessions.on_node("")])

    def lease_changed(self, change: Change, lease: AgentLease, old: AgentLease | None) -> None:
        """A directory may come back from a backup later than its resource."""
        if old and old.metadata.annotations != lease.metadata.annotations:
            for directory in lease.stored - old.stored:
                self._in_order(self._sessions.without_directory(directory))

    def message_changed(self, change: Change, message: Message, old: Message | None) -> None:
        """One that is blocked or waits for a start shows in the stage. A new one makes the daily budget urgent."""
        session = self._sessions.objects.get(message.spec.session)
        starting = session and stage.is_starting_again(session)
        budgeted = not old and self._config.current.budget.per_day is not None
        if budgeted or starting or stage.is_blocked(message) or (old and stage.is_blocked(old)):
            self.wake(message.spec.session)

    def _wake_all(self) -> None:
        """Those that wait for something go first, and a new session does not queue behind all the others."""
        sessions = self._sessions.objects.values()
        self._in_order(s for s in sessions if s.running and (not s.status.node_name or s.status.slot_wait))
        if self._queue is not None:
            self._queue.sweep([session.item.key for session in sessions])

    def _in_order(self, sessions: Iterable[Session]) -> None:
        """The order in which they get slots, since those that stand in no line yet are served as they come."""
        config = self._config.current
        for session in sorted(sessions, key=lambda s: rank(s, settings_for(config, s).priority if s.running else 0)):
            self._add(session)

    def _add(self, session: Session) -> None:
        if self._queue is not None:
            self._queue.add(session.item.key)
