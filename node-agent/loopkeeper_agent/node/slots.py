"""The node's own count of running harnesses. The operator cannot keep it: a session wakes without asking."""

import heapq
from collections.abc import Callable

Rank = tuple[int, float]  # minus the priority, and the resource's creation time: the lowest starts first


class Slots:
    def __init__(self, limit: Callable[[], int], wake: Callable[[str], None]) -> None:
        self._limit, self._wake = limit, wake
        self._taken: set[str] = set()
        self._waiting: dict[str, Rank] = {}
        self._idle: dict[str, float] = {}  # those that could be suspended, and since when
        self._leaving: set[str] = set()  # those that are being suspended

    def take(self, item: str, rank: Rank) -> bool:
        """If there is none for it, the item is woken when there is."""
        if item not in self._taken:
            self._waiting[item] = rank
            if item not in self._next_to_start():
                self._call_next()
                return False
        self.keep(item)
        return True

    def keep(self, item: str, idle_since: float | None = None) -> None:
        """For a harness that runs, within the limit or not. With `idle_since`, it may be asked to give way."""
        before = self._idle.pop(item, None)
        self._taken.add(item)
        self._waiting.pop(item, None)
        self._leaving.discard(item)
        if idle_since is not None:
            self._idle[item] = idle_since
        if before != idle_since:
            self._call_next()

    def release(self, item: str) -> None:
        """Give up the slot, or the place in line."""
        if item in self._taken or item in self._waiting:
            self._taken.discard(item)
            self._leaving.discard(item)
            self._waiting.pop(item, None)
            self._idle.pop(item, None)
            self._call_next()

    def is_waiting(self, item: str) -> bool:
        return item in self._waiting

    def is_wanted_back(self, item: str) -> bool:
        """Whether this idle session should be suspended, for one that waits."""
        return item in self._next_to_suspend()

    def leaving(self, item: str) -> None:
        """Its slot will soon be free, so no other session need give one up in its place."""
        self._idle.pop(item, None)
        self._leaving.add(item)

    def _next_to_start(self) -> list[str]:
        return heapq.nsmallest(self._limit() - len(self._taken), self._waiting, key=self._waiting.__getitem__)

    def _next_to_suspend(self) -> list[str]:
        if not self._waiting:
            return []
        short = min(len(self._waiting), self._limit()) + len(self._taken) - len(self._leaving) - self._limit()
        return heapq.nsmallest(short, self._idle, key=self._idle.__getitem__)

    def _call_next(self) -> None:
        for item in [*self._next_to_start(), *self._next_to_suspend()]:
            self._wake(item)
