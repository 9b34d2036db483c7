"""Which resource has a work item's session, on which node, and under which tmux name."""

import time
from collections import OrderedDict
from dataclasses import dataclass, field

from loopkeeper_api.meta import Condition, Json, seconds_left
from loopkeeper_api.names import TmuxName, tmux_name
from loopkeeper_api.runtime.store import Change
from loopkeeper_api.session import PaneState, Runner, Session, State, holder
from loopkeeper_operator.capacity import Capacity
from loopkeeper_operator.fleet import Fleet, Health
from loopkeeper_operator.state import OperatorState

# How long a Lease may lag behind its node, and how long a restore may take between two resources of one item.
_SETTLE = 10.0


@dataclass(frozen=True)
class Placement:
    scheduled: Condition
    status: Json = field(default_factory=dict)  # fields of SessionStatus to change
    again: float | None = None


def _placed(node: str, **status: object) -> Placement:
    return Placement(Condition.of("Scheduled", True, "Placed", f"on node {node}"), status | {"node_name": node})


def _unplaced(reason: str, message: str, again: float | None = None) -> Placement:
    return Placement(Condition.of("Scheduled", False, reason, message), {"node_name": None, "moving": None}, again)


class Placer:
    def __init__(self, state: OperatorState, fleet: Fleet, capacity: Capacity, shared_storage: bool) -> None:
        self._state, self._fleet, self._capacity = state, fleet, capacity
        self._shared = shared_storage
        self._minted: dict[str, TmuxName] = {}  # by item, until the status that holds the name is written
        self._deleted: OrderedDict[str, tuple[float, str]] = OrderedDict()  # item to when, and from which node
        state.sessions.listeners.append(self._remember_deletion)

    def next_holder(self, siblings: list[Session]) -> Session:
        """The holder keeps the session while it runs. Otherwise it goes to the oldest that wants to."""
        current = holder(siblings)
        assert current
        if not current.status.claim:  # as after a restore: the node knows whose session it has
            owners = {active.resource for active in self._fleet.running(current.item).values()}
            current = next((s for s in siblings if s.name in owners), current)
        if current.running:
            return current
        wanting = [s for s in siblings if s.running]
        return min(wanting, key=lambda s: (s.metadata.creation_timestamp, s.name), default=current)

    def place(self, session: Session, siblings: list[Session], chosen: Session) -> Placement:
        self._minted.pop(session.item.key, None)
        placement = self._decide(session, siblings, chosen)
        if placement.scheduled.reason != "NoCapacity":
            self._capacity.leave_line(session.name)
        return placement

    def written(self, session: Session) -> None:
        self._minted.pop(session.item.key, None)

    def _decide(self, session: Session, siblings: list[Session], chosen: Session) -> Placement:
        status, top = session.status, max(s.status.claim or 0 for s in siblings)
        if session.running and session.name != chosen.name:
            return _unplaced("Conflict", f"{chosen.name} is running for {session.item}; this starts when that stops")
        if status.node_name and status.claim == top:
            return self._stay_or_move(session, status.node_name)
        if session.name != chosen.name:
            return _unplaced("Superseded", f"{chosen.name} has the session for {session.item}")
        return self._admit(session, siblings, top + 1)

    def _stay_or_move(self, session: Session, node: str) -> Placement:
        health, seen = self._fleet.health(node), session.observed
        portable = self._shared and not session.spec.node_name and session.spec.state is not State.KILLED
        if health is Health.GONE:
            return _unplaced("NodeGone", f"node {node} is gone")
        if session.status.moving and seen and seen.released:
            # A new claim, so that the report of the release is not taken for a new one.
            claim = (session.status.claim or 0) + 1
            return _placed(self._find_room(session, None) or node, moving=None, claim=claim)
        if health is Health.CORDONED and portable:
            return (
                _placed(node, moving=True)
                if self._capacity.has_room()
                else Placement(_placed(node).scheduled, {"moving": None}, _SETTLE)
            )
        return _placed(node, moving=None)

    def _admit(self, session: Session, siblings: list[Session], claim: int) -> Placement:
        config, spec, status = self._state.config.current, session.spec, session.status
        harness = status.harness or spec.harness or config.default_harness
        runner = status.runner or spec.runner or config.runner
        if session.running and not status.harness and harness not in config.harnesses:
            return _unplaced("UnknownHarness", config.no_such_harness(harness))

        running = self._fleet.running(session.item)
        strangers = {active.resource for active in running.values()} - {s.name for s in siblings}
        patience = seconds_left(session.metadata.creation_timestamp, _SETTLE)
        if strangers and patience > 0 and session.item.key not in self._deleted:
            return _unplaced("PredecessorMissing", f"a node has {min(strangers)}'s session for this item", patience)

        node = self._predecessor_node(session, siblings) or min(running, default=None)
        if node and spec.node_name not in (None, node):
            return _unplaced("PredecessorElsewhere", f"node {node} has this item's session; kill it first", 1)
        if not node:
            stored = self._fleet.storing(session.item)
            only = spec.node_name or (None if self._shared else min(stored, default=None))
            if not session.running and (spec.state is State.KILLED or not stored):
                return _unplaced("NoSession", "no node has a session for this item")
            node = self._find_room(session, only)
        if not node:
            return _unplaced("NoCapacity", self._why_no_room(only))
        name = None if runner is Runner.PROCESS else status.tmux_session or self._mint(session, siblings)
        return _placed(node, claim=claim, harness=harness, runner=runner, tmux_session=name)

    def _find_room(self, session: Session, only: str | None) -> str | None:
        if session.running:
            return self._capacity.take(session, only)
        return only or min(self._fleet.ready_nodes(), default=None)

    def _predecessor_node(self, session: Session, siblings: list[Session]) -> str | None:
        """Where a harness for this item may still be alive. One agent never lets two overlap."""
        self._forget_old_deletions()
        nodes = [s.status.node_name for s in siblings if not _cleared(s)]
        if deleted := self._deleted.get(session.item.key):
            nodes.append(deleted[1])
        return next((node for node in nodes if node and self._fleet.health(node) is not Health.GONE), None)

    def _mint(self, session: Session, siblings: list[Session]) -> TmuxName:
        item = session.item
        inherited = [active.tmux_session for active in self._fleet.running(item).values()]
        inherited += [s.status.tmux_session for s in siblings if s.status.tmux_session]
        name = next(filter(None, inherited), None) or tmux_name(item)
        if (
            any(other.item != item for other in self._state.sessions.with_tmux_name(name))
            or self._fleet.name_is_taken(name, item)
            or name in self._minted.values()
        ):
            name = tmux_name(item, hashed=True)
        self._minted[item.key] = name
        return name

    def _why_no_room(self, only: str | None) -> str:
        limit = self._state.config.current.max_sessions_per_node
        if only and self._fleet.health(only) is not Health.READY:
            return f"node {only} is cordoned or has no ready agent"
        if only:
            return f"node {only}, where this session has to run, is at maxSessionsPerNode ({limit})"
        if not self._fleet.ready_nodes():
            return "no node has a ready agent; see `kubectl loop doctor`"
        return f"every node is at maxSessionsPerNode ({limit}); close a session or raise the limit"

    def _remember_deletion(self, change: Change, session: Session, _: Session | None) -> None:
        if change is not Change.PUT and session.status.node_name:
            self._deleted.pop(session.item.key, None)
            self._deleted[session.item.key] = time.monotonic(), session.status.node_name
            self._forget_old_deletions()

    def _forget_old_deletions(self) -> None:
        while self._deleted and next(iter(self._deleted.values()))[0] < time.monotonic() - _SETTLE:
            self._deleted.popitem(last=False)


def _cleared(session: Session) -> bool:
    seen = session.observed
    return bool(
        session.spec.state is State.KILLED
        and seen
        and (seen.generation, seen.pane) == (session.metadata.generation, PaneState.ABSENT)
    )
