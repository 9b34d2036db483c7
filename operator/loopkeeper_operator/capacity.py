"""Who takes up room on each node, and who waits for some, oldest first."""

import bisect
from collections import Counter
from collections.abc import Callable
from datetime import datetime

from loopkeeper_api.runtime.store import Change
from loopkeeper_api.session import Phase, Session
from loopkeeper_operator.fleet import Fleet, Health
from loopkeeper_operator.state import OperatorState

Turn = tuple[datetime, int, str]  # creation time, commit order within that second, resource name


class Capacity:
    def __init__(self, state: OperatorState, fleet: Fleet, wake: Callable[[str], None]) -> None:
        self._state, self._fleet, self._wake = state, fleet, wake
        self._seats: dict[str, str] = {}  # resource name to node
        self._load = Counter[str]()
        self._lines: dict[str | None, list[Turn]] = {}  # by the node waited for; None is any
        self._waiting: dict[str, tuple[str | None, Turn]] = {}
        for session in state.sessions.objects.values():
            self.recount(session)
        state.sessions.listeners.append(self._session_changed)

    def take(self, session: Session, only: str | None) -> str | None:
        """Take a seat on the least loaded node, or on `only`. Without one, keep the session's place in line."""
        self._seat(session.name, None)
        known = self._waiting.get(session.name)
        turn = known[1] if known else (session.metadata.creation_timestamp, session.version, session.name)
        if known and known[0] != only:
            self.leave_line(session.name)
        room, line = self._room(only), self._lines.setdefault(only, [])
        if bisect.bisect_left(line, turn) < sum(room.values()):
            node = min(room, key=lambda name: (self._load[name], name))
            self._seat(session.name, node)
            self.leave_line(session.name)
            return node
        if session.name not in self._waiting:
            bisect.insort(line, turn)
            self._waiting[session.name] = only, turn
        return None

    def leave_line(self, name: str) -> None:
        if known := self._waiting.pop(name, None):
            line = self._lines[known[0]]
            del line[bisect.bisect_left(line, known[1])]
            self.call_next()

    def has_room(self) -> bool:
        return bool(self._room(None))

    def call_next(self) -> None:
        """Wake the first in each line that has room. Each wakes the next as it leaves."""
        for only, line in self._lines.items():
            if line and self._room(only):
                self._wake(line[0][2])

    def recount(self, session: Session) -> None:
        """Go by the status, which replaces a seat that `take` set aside."""
        takes_room = session.running and session.status.phase is not Phase.SUSPENDED
        self._seat(session.name, session.status.node_name if takes_room else None)

    def _room(self, only: str | None) -> dict[str, int]:
        limit = self._state.config.current.max_sessions_per_node
        nodes = self._fleet.ready_nodes() if not only else [only] if self._fleet.health(only) is Health.READY else []
        return {node: limit - self._load[node] for node in nodes if self._load[node] < limit}

    def _seat(self, name: str, node: str | None) -> None:
        old = self._seats.pop(name, None)
        if node:
            self._seats[name] = node
            self._load[node] += 1
        if old:
            self._load[old] -= 1
            if old != node:
                self.call_next()

    def _session_changed(self, change: Change, session: Session, old: Session | None) -> None:
        if change is not Change.PUT:
            self._seat(session.name, None)
            self.leave_line(session.name)
        elif session.status.node_name or (old and old.status.node_name):
            self.recount(session)
