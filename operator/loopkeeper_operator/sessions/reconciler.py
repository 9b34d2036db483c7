"""Keeps the operator's part of each session's status true. One work item is reconciled at a time."""

from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.queue import soonest
from loopkeeper_api.session import Session, SessionStatus
from loopkeeper_api.workitem import parse
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.scheduling.nodes import Health, NodeHealth
from loopkeeper_operator.scheduling.placement import Placer
from loopkeeper_operator.sessions.status import StatusDeriver

# From a stale view, these could start the session on a second node, or take a slot from one that has just woken.
_NEED_CURRENT_VIEW = frozenset({"nodeName", "claim", "slotWait"})


class Expiry:
    """Deletes a closed session once retention.deleteAfter has passed and its agent has saved the work."""

    def __init__(self, sessions: Sessions, health: NodeHealth, config: LiveConfig, clock: Clock) -> None:
        self._sessions, self._health, self._config, self._clock = sessions, health, config, clock

    async def expire(self, name: str) -> float | None:
        session = self._sessions.get(name)
        if not session or session.running or not session.status.closed_at:
            return None
        left = self._clock.seconds_left(session.status.closed_at, self._config.current.retention.delete_after)
        if left > 0:
            return left
        node, seen = session.status.node_name, session.observed
        saved = seen and seen.saved and seen.generation == session.metadata.generation
        # An agent that comes back saves the work before it deletes the directory, with or without the resource.
        if saved or not node or self._health.health(node) in (Health.SILENT, Health.GONE):
            await self._sessions.delete_on_server(session)
        return None


class SessionReconciler:
    def __init__(
        self, sessions: Sessions, placer: Placer, deriver: StatusDeriver, expiry: Expiry, events: Recorder
    ) -> None:
        self._sessions, self._placer, self._deriver = sessions, placer, deriver
        self._expiry, self._events = expiry, events

    async def reconcile(self, key: str) -> float | None:
        sessions, item = self._sessions, parse(key)
        if not (siblings := sessions.of_item(item)):
            return None
        chosen, again = self._placer.next_holder(siblings), None
        # The holder first: its predecessor lets go of the node only once the successor is there.
        for name in [chosen.name, *(s.name for s in siblings if s is not chosen)]:
            if (session := sessions.get(name)) and session.item == item and name not in sessions.unreadable:
                try:
                    placement = self._placer.place(session, sessions.of_item(item), chosen)
                    status, stale_after = self._deriver.derive(session, placement)
                    await self._write(session, status)
                finally:
                    self._placer.settle(session)
                again = soonest(again, placement.again, stale_after, await self._expiry.expire(name))
        return again

    async def _write(self, session: Session, status: SessionStatus) -> None:
        if not (changes := status.changes_from(session.status)):
            return
        try:
            await self._sessions.set_status(session, changes, unchanged=not _NEED_CURRENT_VIEW.isdisjoint(changes))
        except KubeError:
            if self._sessions.get(session.name):
                raise
            return
        before = session.status.observed.node_name if session.status.observed else None
        if "nodeName" in changes and status.node_name and before not in (None, status.node_name):
            self._events.emit(session, "session.moved", f"moved from node {before} to {status.node_name}")
