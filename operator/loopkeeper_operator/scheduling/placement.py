"""Which resource has a work item's session, on which node, with which profile and under which tmux name."""

from collections import OrderedDict
from dataclasses import dataclass, field, replace

from loopkeeper_api.meta import Condition, Json
from loopkeeper_api.names import directory_name
from loopkeeper_api.profiles import settings_for
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.store import Change
from loopkeeper_api.sandbox_pods import WAITING_FOR_POD
from loopkeeper_api.session import Cause, PaneState, Runner, Session, State, holder
from loopkeeper_operator.scheduling.capacity import Capacity, has_failed, is_asleep, is_live
from loopkeeper_operator.scheduling.inventory import Inventory
from loopkeeper_operator.scheduling.nodes import Health
from loopkeeper_operator.scheduling.pods import Pods
from loopkeeper_operator.scheduling.tmux_names import TmuxNames

# How long a Lease may lag behind its node, and how long a restore may take between two resources of one item.
_SETTLE = 10.0

# Reasons for having no node that no freed slot cures.
REFUSALS = frozenset({"Conflict", "UnknownHarness", "UnknownProfile", "ProfileRefused", "ProfileTie"})
_NO_CAPACITY, _PROFILE_FULL = "NoCapacity", "ProfileFull"


@dataclass(frozen=True)
class Placement:
    scheduled: Condition
    status: Json = field(default_factory=dict)  # fields of SessionStatus to change
    again: float | None = None
    in_profile_line: bool = False


def _placed(node: str, **status: object) -> Placement:
    return Placement(Condition.of("Scheduled", True, "Placed", f"on node {node}"), status | {"node_name": node})


def _unplaced(reason: str, message: str, again: float | None = None) -> Placement:
    status = dict.fromkeys(["node_name", "moving", "slot_wait", "yield_slot"])
    return Placement(Condition.of("Scheduled", False, reason, message), status, again)


class Placer:
    def __init__(
        self,
        inventory: Inventory,
        capacity: Capacity,
        names: TmuxNames,
        config: LiveConfig,
        clock: Clock,
        *,
        shared_storage: bool,
        pods: Pods | None = None,
    ) -> None:
        self._inventory, self._nodes, self._capacity, self._names = inventory, inventory.nodes, capacity, names
        self._config, self._clock, self._shared, self._pods = config, clock, shared_storage, pods
        self._deleted: OrderedDict[str, tuple[float, str]] = OrderedDict()  # item to when, and from which node

    def next_holder(self, siblings: list[Session]) -> Session:
        """The holder keeps the session while it runs. Otherwise it goes to the oldest that wants to."""
        current = holder(siblings)
        assert current
        if not current.status.claim:  # as after a restore: the node knows whose session it has
            owners = {active.resource for active in self._inventory.running(current.item).values()}
            current = next((s for s in siblings if s.name in owners), current)
        if current.running:
            return current
        wanting = [s for s in siblings if s.running]
        return min(wanting, key=lambda s: (s.metadata.creation_timestamp, s.name), default=current)

    def place(self, session: Session, siblings: list[Session], chosen: Session) -> Placement:
        """It may reserve a slot and a name. Call `settle` once the status is written, or could not be."""
        placement = self._decide(session, siblings, chosen)
        if placement.scheduled.reason not in (_NO_CAPACITY, WAITING_FOR_POD):
            self._capacity.leave_node_line(session.name)
        if not placement.in_profile_line:
            self._capacity.leave_profile_line(session.name)
        return placement

    def settle(self, session: Session) -> None:
        self._names.release(session.item)
        self._capacity.settle(session.name)

    def remember_deletion(self, change: Change, session: Session, _: Session | None) -> None:
        if change is not Change.PUT and session.status.node_name:
            self._deleted.pop(session.item.key, None)
            self._deleted[session.item.key] = self._clock.monotonic(), session.status.node_name
            self._forget_old_deletions()

    def _decide(self, session: Session, siblings: list[Session], chosen: Session) -> Placement:
        status, top = session.status, max(s.status.claim or 0 for s in siblings)
        if session.running and session.name != chosen.name:
            return _unplaced("Conflict", f"{chosen.name} is running for {session.item}; this starts when that stops")
        if status.node_name and status.claim == top:
            if self._nodes.health(status.node_name) is Health.GONE:
                return _unplaced("NodeGone", f"node {status.node_name} is gone")
            return self._within_profile_limit(session, self._stay_or_move(session, status.node_name))
        if session.name != chosen.name:
            return _unplaced("Superseded", f"{chosen.name} has the session for {session.item}")
        return self._admit(session, siblings, top + 1)

    def _stay_or_move(self, session: Session, node: str) -> Placement:
        seen = session.observed
        portable = self._shared and not session.spec.node_name and session.spec.state is not State.KILLED
        if session.status.moving and seen and seen.released:
            # A new claim, so that the report of the release is not taken for a new one.
            claim = (session.status.claim or 0) + 1
            return _placed(self._find_room(session, None) or node, moving=None, claim=claim)
        if self._nodes.health(node) is Health.CORDONED and portable:
            if self._capacity.has_free_slot():
                return _placed(node, moving=True)
            return replace(_placed(node, moving=None), again=_SETTLE)
        return _placed(node, moving=None)

    def _within_profile_limit(self, session: Session, placement: Placement) -> Placement:
        """An agent wakes a session without asking, so one that sleeps in a limited profile always has slotWait."""
        profile, wait, in_line = session.status.profile, None, False
        full = self._why_profile_is_full(profile)
        if full and not is_live(session) and not has_failed(session):
            if not session.running or is_asleep(session):
                wait = full
            elif self._capacity.profile_has_room(session, profile):
                self._capacity.take_profile_slot(session.name, profile)
            else:
                wait, in_line = full, True
        status = placement.status | {"slot_wait": wait, "yield_slot": self._capacity.must_yield(session) or None}
        return replace(placement, status=status, in_profile_line=in_line)

    def _admit(self, session: Session, siblings: list[Session], claim: int) -> Placement:
        config, spec, status = self._config.current, session.spec, session.status
        settings = settings_for(config, session)
        if session.running and not status.harness and (problem := self._tie(session) or settings.problem):
            # A label's name that is no harness is taken for a profile, and may have been meant for either.
            others = f"; the harnesses are: {', '.join(sorted(config.harnesses))}"
            return _unplaced(problem.reason, problem.message + (others if problem.reason == "UnknownProfile" else ""))
        profile = status.profile if status.harness else settings.profile_name

        running = self._inventory.running(session.item)
        strangers = {active.resource for active in running.values()} - {s.name for s in siblings}
        patience = self._clock.seconds_left(session.metadata.creation_timestamp, _SETTLE)
        if strangers and patience > 0 and session.item.key not in self._deleted:
            return _unplaced("PredecessorMissing", f"a node has {min(strangers)}'s session for this item", patience)

        node = self._predecessor_node(session, siblings) or min(running, default=None)
        if node and spec.node_name not in (None, node):
            return _unplaced("PredecessorElsewhere", f"node {node} has this item's session; kill it first", 1)
        if not node:
            stored = self._inventory.storing(session.item)
            only = spec.node_name or (None if self._shared else min(stored, default=None))
            if not session.running and (spec.state is State.KILLED or not stored):
                return _unplaced("NoSession", "no node has a session for this item")
            if only and self._nodes.health(only) is not Health.READY and session.running:
                self._capacity.take_node_slot(session, only)  # it waits for its node, and holds up no profile's line
                return _unplaced(_NO_CAPACITY, f"node {only} is cordoned or has no ready agent")
            if session.running and not self._capacity.profile_has_room(session, profile):
                return replace(_unplaced(_PROFILE_FULL, self._why_profile_is_full(profile) or ""), in_profile_line=True)
            if self._pods and settings.sandbox and session.running and not only:
                only = self._pods.chosen_node(directory_name(session.item))
                if wait := self._wait_for_pod(session, only):
                    return replace(wait, in_profile_line=True)
            if not (node := self._find_room(session, only)):
                return replace(_unplaced(_NO_CAPACITY, self._why_no_room(only)), in_profile_line=True)
        has_slot = session.running and self._capacity.profile_has_room(session, profile)
        if has_slot:
            self._capacity.take_profile_slot(session.name, profile)
        runner = status.runner or spec.runner or config.runner
        name = None if runner is Runner.PROCESS else status.tmux_session or self._names.reserve(session.item, siblings)
        return _placed(
            node,
            claim=claim,
            harness=settings.harness_name,
            profile=profile,
            runner=runner,
            tmux_session=name,
            slot_wait=None if has_slot else self._why_profile_is_full(profile),
        )

    def _wait_for_pod(self, session: Session, node: str | None) -> Placement | None:
        """kube-scheduler chooses the node of a sandbox. The reason WAITING_FOR_POD has its pod made."""
        if not self._capacity.is_next_for_a_node(session):
            return _unplaced(_NO_CAPACITY, self._why_no_room(None))
        if not node or node in self._capacity.full_nodes(session.name):
            return _unplaced(WAITING_FOR_POD, "its pod is being scheduled")
        if self._nodes.health(node) is not Health.READY:
            return _unplaced(WAITING_FOR_POD, f"its pod is on node {node}, which has no ready agent yet")
        return None

    def _tie(self, session: Session) -> Cause | None:
        """The last good config would give it a profile for good, and not the one that the admin means."""
        refused, item = self._config.refused, session.item
        if refused and refused.tie and refused.tie.concerns(item):
            return Cause(reason="ProfileTie", message=f"the config is refused: {refused}")
        return None

    def _find_room(self, session: Session, only: str | None) -> str | None:
        if session.running:
            return self._capacity.take_node_slot(session, only)
        return only or min(self._nodes.ready_nodes(), default=None)

    def _predecessor_node(self, session: Session, siblings: list[Session]) -> str | None:
        """Where a harness for this item may still be alive. One agent never lets two overlap."""
        self._forget_old_deletions()
        nodes = [s.status.node_name for s in siblings if not _cleared(s)]
        if deleted := self._deleted.get(session.item.key):
            nodes.append(deleted[1])
        return next((node for node in nodes if node and self._nodes.health(node) is not Health.GONE), None)

    def _why_no_room(self, only: str | None) -> str:
        limit = self._config.current.max_sessions_per_node
        if only:
            return f"node {only}, where this session has to run, is at maxSessionsPerNode ({limit})"
        if not self._nodes.ready_nodes():
            return "no node has a ready agent; see `kubectl loop doctor`"
        return f"every node is at maxSessionsPerNode ({limit}); close a session or raise the limit"

    def _why_profile_is_full(self, name: str | None) -> str | None:
        """None if it has no limit."""
        profile = self._config.current.profiles.get(name or "")
        if not profile or profile.max_sessions is None:
            return None
        return f"profile {name} is at its maxSessions ({profile.max_sessions}); close a session or raise the limit"

    def _forget_old_deletions(self) -> None:
        while self._deleted and next(iter(self._deleted.values()))[0] < self._clock.monotonic() - _SETTLE:
            self._deleted.popitem(last=False)


def _cleared(session: Session) -> bool:
    seen = session.observed
    return bool(
        session.spec.state is State.KILLED
        and seen
        and (seen.generation, seen.pane) == (session.metadata.generation, PaneState.ABSENT)
    )
