"""A keyed work queue: one reconcile per key at a time, retried until it succeeds."""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable, Iterable

import structlog

log = structlog.get_logger()

_FIRST_RETRY = 0.05
_LAST_RETRY = 5.0


def soonest(*delays: float | None) -> float | None:
    return min((delay for delay in delays if delay is not None), default=None)


class WorkQueue:
    """`reconcile(key)` returns the seconds after which it wants to run again, or None."""

    def __init__(
        self,
        name: str,
        reconcile: Callable[[str], Awaitable[float | None]],
        *,
        workers: int,
        expected: tuple[type[Exception], ...] = (),
    ) -> None:
        self._name, self._reconcile, self._expected = name, reconcile, expected
        self._workers = workers
        self._due: set[str] = set()
        self._ready: asyncio.Queue[str] = asyncio.Queue()
        self._sweep: deque[str] = deque()
        self._running: set[str] = set()
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._retry: dict[str, float] = {}

    def add(self, key: str) -> None:
        if key not in self._due:
            self._due.add(key)
            if key not in self._running:
                self._ready.put_nowait(key)

    def sweep(self, keys: Iterable[str]) -> None:
        """Run these while nothing else is due, in place of what is left of an earlier sweep."""
        self._sweep = deque(keys)
        self._feed()

    def add_after(self, key: str, seconds: float) -> None:
        """Run the key then, unless it runs sooner: each run says anew when the next is due."""
        loop, timer = asyncio.get_running_loop(), self._timers.get(key)
        if seconds == math.inf or (timer and timer.when() <= loop.time() + seconds):
            return
        if timer:
            timer.cancel()
        self._timers[key] = loop.call_later(seconds, self._ring, key)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(self._workers):
                tasks.create_task(self._work())

    def _feed(self) -> None:
        while self._sweep and self._ready.empty():
            self.add(self._sweep.popleft())

    def _ring(self, key: str) -> None:
        del self._timers[key]
        self.add(key)

    async def _work(self) -> None:
        while True:
            key = await self._ready.get()
            self._due.remove(key)
            self._running.add(key)
            self._feed()
            if timer := self._timers.pop(key, None):
                timer.cancel()
            again = await self._attempt(key)
            self._running.remove(key)
            if key in self._due:
                self._ready.put_nowait(key)
            elif again is not None:
                self.add_after(key, again)
            await asyncio.sleep(0)  # a reconcile that never waits must not starve the watches

    async def _attempt(self, key: str) -> float | None:
        try:
            again = await self._reconcile(key)
        except Exception as error:
            delay = self._retry.get(key, _FIRST_RETRY)
            self._retry[key] = min(delay * 2, _LAST_RETRY)
            if isinstance(error, self._expected):
                log.warning("reconcile.retry", queue=self._name, key=key, error=str(error))
            else:
                log.exception("reconcile.crashed", queue=self._name, key=key)
            return delay
        self._retry.pop(key, None)
        return again
