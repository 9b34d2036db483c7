"""Counting who holds a slot and who waits for one, for nodes and for profiles alike."""

import bisect
import heapq
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple


class Rank(NamedTuple):
    """The lowest starts first."""

    minus_priority: int
    created: float
    version: int  # the commit order within that second
    name: str


class Slots:
    """A pool is a node or a profile. A session holds a slot in at most one."""

    def __init__(self) -> None:
        self._pools: dict[str, str] = {}  # by resource name
        self._used = Counter[str]()
        self._idle: dict[str, dict[str, float]] = {}  # pool to resource name to since when

    def pool_of(self, name: str) -> str | None:
        return self._pools.get(name)

    def used(self, pool: str) -> int:
        return self._used[pool]

    def idle(self, pool: str) -> int:
        return len(self._idle.get(pool, ()))

    def longest_idle(self, pool: str, count: int) -> list[tuple[float, str]]:
        return heapq.nsmallest(count, ((since, name) for name, since in self._idle.get(pool, {}).items()))

    def assign(self, name: str, pool: str | None, idle_since: float | None = None) -> bool:
        """Says whether that changed anything."""
        old = self._pools.get(name)
        if old == pool and (not old or self._idle.get(old, {}).get(name) == idle_since):
            return False
        if old:
            del self._pools[name]
            self._used[old] -= 1
            self._idle[old].pop(name, None)
            if not self._used[old]:
                del self._used[old], self._idle[old]
        if pool:
            self._pools[name] = pool
            self._used[pool] += 1
            idle = self._idle.setdefault(pool, {})
            if idle_since is not None:
                idle[name] = idle_since
        return True


class WaitingLines:
    """One line for each pool, in order of rank. A session stands in at most one."""

    def __init__(self) -> None:
        self._lines: dict[str, list[Rank]] = {}
        self._places: dict[str, tuple[str, Rank]] = {}

    def place_of(self, name: str) -> tuple[str, Rank] | None:
        return self._places.get(name)

    def ahead(self, pool: str, rank: Rank) -> int:
        return bisect.bisect_left(self._lines.get(pool, []), rank)

    def length(self, pool: str) -> int:
        return len(self._lines.get(pool, ()))

    def first(self, pool: str, count: int) -> list[str]:
        return [rank.name for rank in self._lines.get(pool, [])[: max(count, 0)]]

    def heads(self) -> Iterator[tuple[str, str]]:
        return ((pool, line[0].name) for pool, line in self._lines.items())

    def join(self, pool: str, rank: Rank) -> bool:
        """Says whether that changed anything."""
        if self._places.get(rank.name) == (pool, rank):
            return False
        self.leave(rank.name)
        bisect.insort(self._lines.setdefault(pool, []), rank)
        self._places[rank.name] = pool, rank
        return True

    def leave(self, name: str) -> bool:
        """Says whether it stood in one."""
        if not (place := self._places.pop(name, None)):
            return False
        pool, rank = place
        del self._lines[pool][self.ahead(pool, rank)]
        if not self._lines[pool]:
            del self._lines[pool]
        return True
