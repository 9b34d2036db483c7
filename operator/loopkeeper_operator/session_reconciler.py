"""Keeps the operator's part of each session's status true. One work item is reconciled at a time."""

import asyncio

from loopkeeper_api.lease import AgentLease
from loopkeeper_api.meta import now, seconds_left
from loopkeeper_api.runtime.kube import SESSIONS, KubeError
from loopkeeper_api.runtime.queue import WorkQueue, soonest
from loopkeeper_api.runtime.store import Change
from loopkeeper_api.session import Session, SessionStatus
from loopkeeper_api.workitem import parse
from loopkeeper_operator import phases
from loopkeeper_operator.capacity import Capacity
from loopkeeper_operator.fleet import Fleet
from loopkeeper_operator.github.integration import GitHubIntegration
from loopkeeper_operator.placement import Placement, Placer
from loopkeeper_operator.state import OperatorState


class SessionReconciler:
    def __init__(self, state: OperatorState, shared_storage: bool) -> None:
        self._state = state
        # Fewer workers than connections, so that a rush of sessions leaves room for messages.
        self._queue = WorkQueue("sessions", self._reconcile, workers=8, expected=(KubeError,))
        self._fleet = Fleet(state, self._node_changed)
        self._capacity = Capacity(state, self._fleet, self._wake)
        self._placer = Placer(state, self._fleet, self._capacity, shared_storage)
        self._github = GitHubIntegration(state, self._wake)
        state.sessions.listeners.append(self._session_changed)
        state.leases.listeners.append(self._lease_changed)
        state.config.listeners.append(self._wake_all)

    async def run(self) -> None:
        self._wake_all()
        await asyncio.gather(self._queue.run(), self._fleet.run(), self._github.run())

    def _session_changed(self, change: Change, session: Session, old: Session | None) -> None:
        self._queue.add(session.item.key)

    def _lease_changed(self, change: Change, lease: AgentLease, old: AgentLease | None) -> None:
        """A directory may come back from a backup later than its resource."""
        if old and old.metadata.annotations != lease.metadata.annotations:
            for directory in lease.stored - old.stored:
                for session in self._state.sessions.without_directory(directory):
                    self._queue.add(session.item.key)

    def _wake(self, name: str) -> None:
        if session := self._state.sessions.get(name):
            self._queue.add(session.item.key)

    def _wake_all(self) -> None:
        for session in sorted(self._state.sessions.objects.values(), key=_age):
            self._queue.add(session.item.key)

    def _node_changed(self, node: str) -> None:
        sessions = self._state.sessions
        # A closed session that has no node may have its directory on this one.
        for session in sorted([*sessions.on_node(node), *sessions.on_node("")], key=_age):
            self._queue.add(session.item.key)

    async def _reconcile(self, key: str) -> float | None:
        sessions, item = self._state.sessions, parse(key)
        if not (siblings := sessions.of_item(item)):
            return None
        chosen, again = self._placer.next_holder(siblings), None
        # The holder first: its predecessor lets go of the node only once the successor is there.
        for name in [chosen.name, *(s.name for s in siblings if s is not chosen)]:
            if (session := sessions.get(name)) and session.item == item:
                placement = self._placer.place(session, sessions.of_item(item), chosen)
                await self._write(session, self._status(session, placement))
                again = soonest(again, placement.again, await self._expire(name))
        return again

    def _status(self, session: Session, placement: Placement) -> SessionStatus:
        time = now()
        placed = _with_status(session, placement.status)
        node = placed.status.node_name
        health = self._fleet.health(node) if node else None
        phase, ready = phases.phase_and_ready(placed, placement.scheduled, health)
        derived = _with_status(
            placed,
            {
                "phase": phase,
                "agent_pod": self._fleet.agent_pod(node) if node and phases.attachable(placed, health) else None,
                "closed_at": None if session.running else session.status.closed_at or time,
            },
        )
        announcement = self._github.announcement(derived)
        conditions = [placement.scheduled, ready, announcement.condition, *phases.extra_conditions(derived, health)]
        return derived.status.model_copy(
            update={
                "announced": session.status.announced or announcement.announced,
                "announcement_url": session.status.announcement_url or announcement.url,
                "conditions": phases.stamped(conditions, session, time),
            }
        )

    async def _write(self, session: Session, status: SessionStatus) -> None:
        if not (changes := status.changes_from(session.status)):
            return
        try:
            # A placement from a stale view could start the session on a second node.
            await self._state.sessions.set_status(
                session, changes, unchanged=bool({"nodeName", "claim"} & changes.keys())
            )
        except KubeError:
            if cached := self._state.sessions.get(session.name):
                self._capacity.recount(cached)
                raise
            return
        finally:
            self._placer.written(session)
        before = session.status.observed.node_name if session.status.observed else None
        if "nodeName" in changes and status.node_name and before not in (None, status.node_name):
            self._state.events.emit(session, "session.moved", f"moved from node {before} to {status.node_name}")

    async def _expire(self, name: str) -> float | None:
        session = self._state.sessions.get(name)
        if not session or session.running or not session.status.closed_at:
            return None
        left = seconds_left(session.status.closed_at, self._state.config.current.retention.delete_after)
        if left > 0:
            return left
        await self._state.kube.delete(SESSIONS, session)
        return None


def _with_status(session: Session, fields: dict[str, object]) -> Session:
    return session.model_copy(update={"status": session.status.model_copy(update=fields)})


def _age(session: Session) -> tuple[float, int]:
    return session.metadata.creation_timestamp.timestamp(), session.version
