"""Who gets a slot on a node and in a profile: by priority, then by age. Idle sessions give theirs up."""

import math
from collections.abc import Callable

from loopkeeper_api.profiles import settings_for
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.store import Change, Store
from loopkeeper_api.session import Activity, Isolation, PaneState, Session
from loopkeeper_operator.scheduling.nodes import Health, NodeHealth
from loopkeeper_operator.scheduling.slots import Rank, Slots, WaitingLines

_ANY_NODE = ""


def rank(session: Session, priority: int) -> Rank:
    return Rank(-priority, session.metadata.creation_timestamp.timestamp(), session.version, session.name)


def is_live(session: Session) -> bool:
    seen = session.observed
    return bool(seen and (seen.pane is PaneState.LIVE or seen.activity is Activity.BUSY))


def is_asleep(session: Session) -> bool:
    """Suspended, and not asking to wake."""
    seen = session.observed
    return bool(seen and seen.suspended and not seen.waiting)


def has_failed(session: Session) -> bool:
    """While tmux gives no clear answer, the harness may well be running."""
    seen = session.observed
    return bool(seen and seen.problem and seen.pane in (PaneState.DEAD, PaneState.ABSENT))


class Capacity:
    """`listeners` get the name of a session that may be able to start, or may have to give its slot up.

    A slot that is handed out stays reserved until `settle`, and from then on the session's status counts.
    """

    def __init__(self, sessions: Store[Session], nodes: NodeHealth, config: LiveConfig) -> None:
        self.listeners: list[Callable[[str], None]] = []
        self._sessions, self._nodes, self._config = sessions, nodes, config
        self._node_slots, self._node_lines = Slots(), WaitingLines()
        self._profile_slots, self._profile_lines = Slots(), WaitingLines()
        self._reserved: set[str] = set()
        self._yielding: dict[str, set[str]] = {}  # by profile
        for name in sessions.objects:
            self._count(name, at_start=True)
        sessions.listeners.append(self._session_changed)

    def profile_has_room(self, session: Session, profile: str | None) -> bool:
        """Whether it has one of the profile's slots or is near enough to the front. It stands in line meanwhile."""
        limit = self._limit(profile)
        if not profile or limit == math.inf or self._profile_slots.pool_of(session.name) == profile:
            self.leave_profile_line(session.name)
            return True
        place = self._rank(session)
        if self._profile_lines.join(profile, place):
            self._profile_changed(profile)
        return self._profile_lines.ahead(profile, place) < limit - self._profile_slots.used(profile)

    def take_profile_slot(self, name: str, profile: str | None) -> None:
        self._reserved.add(name)
        self._profile_slots.assign(name, profile)
        self.leave_profile_line(name)

    def take_node_slot(self, session: Session, only: str | None) -> str | None:
        """On the least loaded node, or on `only`. Without one, the session stands in line."""
        name, place, slots = session.name, self._rank(session), self._node_slots
        moved = self._node_lines.place_of(name) not in (None, (only or _ANY_NODE, place))
        self._node_lines.join(only or _ANY_NODE, place)
        room = {node: self._room(node) - self._node_lines.ahead(node, place) for node in self._nodes.ready_nodes()}
        usable = [node for node in room if room[node] > 0 and only in (None, node)]
        if not usable or self._node_lines.ahead(_ANY_NODE, place) >= sum(max(n, 0) for n in room.values()):
            if moved:
                self._call_next()
            return None
        limit = self._config.current.max_sessions_per_node
        if free := [node for node in usable if slots.used(node) < limit]:
            node = min(free, key=lambda node: (slots.used(node), node))
        else:  # the node's agent suspends that session
            node = min(usable, key=lambda node: slots.longest_idle(node, slots.used(node) - limit + 1)[-1])
        self._reserved.add(name)
        slots.assign(name, node)
        self.leave_node_line(name)
        return node

    def is_next_for_a_node(self, session: Session) -> bool:
        """Whether a slot is left after those ahead of it. With no node at all, the first may ask for one."""
        place = self._rank(session)
        self._node_lines.join(_ANY_NODE, place)
        return self._node_lines.ahead(_ANY_NODE, place) < self._open_slots()

    def full_nodes(self, name: str) -> set[str]:
        """Those with a ready agent and no slot for this session, which may just have been given the last."""
        own = self._node_slots.pool_of(name)
        return {node for node in self._nodes.ready_nodes() if node != own and self._open_room(node) <= 0}

    def leave_node_line(self, name: str) -> None:
        if self._node_lines.leave(name):
            self._call_next()

    def leave_profile_line(self, name: str) -> None:
        if place := self._profile_lines.place_of(name):
            self._profile_lines.leave(name)
            self._profile_changed(place[0])

    def settle(self, name: str) -> None:
        self._reserved.discard(name)
        self._count(name)

    def has_free_slot(self) -> bool:
        limit = self._config.current.max_sessions_per_node
        return any(self._node_slots.used(node) < limit for node in self._nodes.ready_nodes())

    def must_yield(self, session: Session) -> bool:
        """Whether it is among the longest idle of a profile whose slots others wait for."""
        profile = session.status.profile
        return bool(profile and not is_asleep(session) and session.name in self._to_yield(profile))

    def _rank(self, session: Session) -> Rank:
        new = rank(session, settings_for(self._config.current, session).priority)
        # Each write gives it a later version, so it keeps the one with which it first stood in line.
        place = self._profile_lines.place_of(session.name) or self._node_lines.place_of(session.name)
        return new._replace(version=place[1].version) if place else new

    def _limit(self, profile: str | None) -> float:
        known = self._config.current.profiles.get(profile or "")
        return known.max_sessions if known and known.max_sessions is not None else math.inf

    def _room(self, node: str) -> int:
        """Free slots, and those that idle sessions would give up."""
        return self._config.current.max_sessions_per_node - self._node_slots.used(node) + self._node_slots.idle(node)

    def _open_room(self, node: str) -> int:
        return self._room(node) - self._node_lines.length(node)

    def _open_slots(self) -> int:
        nodes = self._nodes.ready_nodes()
        return sum(max(self._open_room(node), 0) for node in nodes) if nodes else 1

    def _to_yield(self, profile: str) -> set[str]:
        short = self._profile_slots.used(profile) + self._profile_lines.length(profile) - self._limit(profile)
        return {name for _, name in self._profile_slots.longest_idle(profile, int(short))} if short > 0 else set()

    def _call_next(self) -> None:
        """Wake the first in each line that has room. Each wakes the next as it leaves."""
        for only, name in self._node_lines.heads():
            nodes = [only] if only else self._nodes.ready_nodes()
            if any(self._nodes.health(node) is Health.READY and self._room(node) > 0 for node in nodes):
                self._wake(name)
        if self._config.current.isolation is Isolation.SANDBOX:  # the first may wait long for its pod
            for name in self._node_lines.first(_ANY_NODE, self._open_slots()):
                self._wake(name)

    def _profile_changed(self, profile: str) -> None:
        if (limit := self._limit(profile)) == math.inf:
            self._yielding.pop(profile, None)
            return
        before, self._yielding[profile] = self._yielding.get(profile, set()), self._to_yield(profile)
        next_up = self._profile_lines.first(profile, int(limit) - self._profile_slots.used(profile))
        # One that stands in a node's line is woken from there.
        for name in [*(before ^ self._yielding[profile]), *(n for n in next_up if not self._node_lines.place_of(n))]:
            self._wake(name)

    def _wake(self, name: str) -> None:
        for listener in self.listeners:
            listener(name)

    def _count(self, name: str, *, at_start: bool = False) -> None:
        node = profile = idle_since = None
        session = self._sessions.get(name)
        if session and session.running and session.status.node_name and not has_failed(session):
            status, seen, asleep = session.status, session.observed, is_asleep(session)
            may_run = not status.slot_wait or is_live(session)
            node = status.node_name if may_run and not asleep else None
            # One that recovers from a failure has to ask for its profile's slot again.
            if may_run and (at_start or is_live(session) or self._profile_slots.pool_of(name)):
                profile = status.profile
            # One that has just gone to sleep could wake until slotWait is written. It is the first to give way.
            idle_since = -math.inf if asleep else seen.idle_since.timestamp() if seen and seen.idle_since else None
        if self._node_slots.assign(name, node, idle_since):
            self._call_next()
        before = self._profile_slots.pool_of(name)
        if self._profile_slots.assign(name, profile, idle_since):
            for changed in filter(None, {before, profile}):
                self._profile_changed(changed)

    def _session_changed(self, change: Change, session: Session, old: Session | None) -> None:
        if change is not Change.PUT:
            self.leave_node_line(session.name)
            self.leave_profile_line(session.name)
            self.settle(session.name)
        elif session.name not in self._reserved:
            self._count(session.name)
