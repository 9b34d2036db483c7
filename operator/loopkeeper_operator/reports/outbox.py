"""All writing to the forge goes through here: in order of urgency, under the forge's limits, and each comment once.

What waits is a job and not a text. A job looks at the resources when its turn comes, makes one write at most, and
records that in the resources. So a newer status replaces a waiting one, and a restart loses nothing.
"""

import asyncio
import contextlib
import heapq
import itertools
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TypeVar

import structlog
from cachetools import TTLCache
from prometheus_client import Gauge

from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_operator.forge_errors import BadCredentials, ForgeError, RateLimited
from loopkeeper_operator.reports.forge import Comment, Forge, Place, Posted
from loopkeeper_operator.reports.pace import Pace, Priority

log = structlog.get_logger()

OVERDUE = Gauge("loopkeeper_outbox_overdue", "Writes to the forge that are due and wait for room.", ["kind"])

T = TypeVar("T")
Job = Callable[[], Awaitable[float | None]]  # returns the seconds after which it wants to run again

_FIRST_RETRY, _LAST_RETRY = 0.5, 300.0
_LAST_URGENT_RETRY = 30.0  # for what a person waits for
_LAST_KUBE_RETRY = 5.0
_LIST_LAG = 3.0  # for a comment that the forge has stored to show in its lists
_AT_ONCE = 4  # and one more for each step up in priority, so that requests that hang keep no question waiting


class NotYet(Exception):
    """An earlier attempt may still take effect."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


@dataclass
class _Entry:
    key: str
    priority: Priority
    job: Job
    due: float
    failures: int = 0


class Outbox:
    def __init__(self, forge: Forge, clock: Clock) -> None:
        self.forge = forge
        self.clock, self._pace = clock, Pace()
        self._waiting: dict[str, _Entry] = {}
        # A heap for each priority. An entry that has been replaced in _waiting is dropped when it comes up.
        self._lines: dict[Priority, list[tuple[float, int, _Entry]]] = {priority: [] for priority in Priority}
        self._order = itertools.count()
        self._running: dict[str, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()
        self._started = clock.monotonic()
        # By hidden key: until when a comment may turn up that no list has shown yet.
        self._unsure: TTLCache[str, float] = TTLCache(math.inf, 3 * forge.timeout, clock.monotonic)
        _OUTBOXES[forge.provider] = self

    def put(self, key: str, priority: Priority, job: Job, delay: float = 0) -> None:
        """It replaces a waiting job of this key, and takes that one's place in the line unless it is due sooner."""
        due, old = self.clock.monotonic() + delay, self._waiting.get(key)
        if old and (old.failures or old.due <= due):
            old.job, due = job, old.due
            if old.priority is priority:
                return
        self._enqueue(_Entry(key, priority, job, due, old.failures if old else 0))

    def retry_now(self) -> None:
        for entry in [entry for entry in self._waiting.values() if entry.failures]:
            self._enqueue(_Entry(entry.key, entry.priority, entry.job, self.clock.monotonic()))

    async def run(self) -> None:
        try:
            while True:
                self._changed.clear()
                wait = self.start_due()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(None if wait == math.inf else wait):
                        await self._changed.wait()
        finally:
            for task in self._running.values():
                task.cancel()

    def start_due(self) -> float:
        """Start what may start, and return the seconds until the mere passing of time lets more."""
        now, soonest = self.clock.monotonic(), math.inf
        for priority, line in self._lines.items():
            while line and len(self._running) < _AT_ONCE + Priority.REACTION - priority:
                due, _, entry = line[0]
                if self._waiting.get(entry.key) is not entry or entry.key in self._running:
                    heapq.heappop(line)  # the job that is running puts its successor back
                    continue
                wait = max(due - now, self._pace.wait(priority, self.forge.limits, now, len(self._running)))
                if wait > 0:
                    soonest = min(soonest, wait)
                    break
                self._running[entry.key] = asyncio.create_task(self._attempt(self._waiting.pop(entry.key)))
        return soonest

    # For jobs

    async def write(self, request: Awaitable[T]) -> T:
        counts = True
        try:
            return await request
        except RateLimited:
            counts = False
            raise
        finally:
            if counts:
                self._pace.count(self.clock.monotonic())

    async def find(self, place: Place, key: str, since: datetime | None) -> Comment | None:
        """Our comment with this hidden key. Anybody else's copy does not count."""
        async for comment in self.forge.comments(place, since):
            if comment.ours and key in comment.body:
                return comment
        return None

    async def recover(self, key: str, look: Awaitable[T | None], *, inherited: bool) -> T | None:
        """What `look` finds. None means that no comment with this key exists or ever will, unless it is posted now.

        With `inherited`, the operator before this one may have been posting it when it ended. Without, it may still
        have just posted it, for a resource of the same name that has been deleted since.
        """
        until = self._unsure.get(key, self._started + (self.forge.timeout if inherited else _LIST_LAG))
        wait = until - self.clock.monotonic()
        if (found := await look) is None and wait > 0:
            raise NotYet(min(wait, _LIST_LAG))
        return found

    async def post(self, place: Place, key: str, body: str) -> Posted:
        """Call `recover` first, unless this is known to be the first attempt."""
        unsure_for = self.forge.timeout
        try:
            posted = await self.write(self.forge.comment(place, body))
            unsure_for = _LIST_LAG
            return posted
        except ForgeError as error:
            if error.status:
                unsure_for = 0 if 300 <= error.status < 500 else _LIST_LAG
            raise
        finally:
            self._unsure[key] = self.clock.monotonic() + unsure_for

    async def post_once(self, place: Place, key: str, body: str, since: datetime, *, inherited: bool) -> Posted:
        found = await self.recover(key, self.find(place, key, since), inherited=inherited)
        return found.posted if found else await self.post(place, key, body)

    def overdue(self, priority: Priority) -> int:
        """A scrape runs in another thread, hence the copy."""
        now = self.clock.monotonic()
        return sum(entry.priority is priority and entry.due <= now for entry in list(self._waiting.values()))

    def _enqueue(self, entry: _Entry) -> None:
        self._waiting[entry.key] = entry
        heapq.heappush(self._lines[entry.priority], (entry.due, next(self._order), entry))
        self._changed.set()

    async def _attempt(self, entry: _Entry) -> None:
        failures = 0
        try:
            again = await entry.job()
        except NotYet as later:
            again, failures = later.seconds, entry.failures or 1
        except Exception as error:
            again, failures = _retry_after(error, entry), entry.failures + 1
            if isinstance(error, ForgeError | KubeError):
                log.warning("report.retry", job=entry.key, error=str(error))
            else:
                log.exception("report.crashed", job=entry.key)
        finally:
            del self._running[entry.key]
            self._changed.set()
        due = math.inf if again is None else self.clock.monotonic() + again
        if newer := self._waiting.get(entry.key):
            entry, due = newer, due if failures else min(due, newer.due)
        if due != math.inf:
            self._enqueue(_Entry(entry.key, entry.priority, entry.job, due, failures))


def _overdue(priority: Priority) -> int:
    return sum(outbox.overdue(priority) for outbox in list(_OUTBOXES.values()))


_OUTBOXES: dict[str, Outbox] = {}  # one for each forge, so that neither waits for the other
for _priority in Priority:
    OVERDUE.labels(_priority.name.lower()).set_function(partial(_overdue, _priority))


def _retry_after(error: Exception, entry: _Entry) -> float:
    if isinstance(error, RateLimited):
        return error.retry_after
    if isinstance(error, BadCredentials):
        return _LAST_RETRY
    longest = _LAST_URGENT_RETRY if entry.priority <= Priority.REPLY else _LAST_RETRY
    backoff = _FIRST_RETRY * 2.0 ** min(entry.failures, 20)
    return min(backoff, _LAST_KUBE_RETRY if isinstance(error, KubeError) else longest)
