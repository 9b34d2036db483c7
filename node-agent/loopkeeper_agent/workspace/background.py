"""Slow work that goes on between the passes of a reconciler, and is retried with backoff."""

import asyncio
from collections.abc import Callable, Coroutine

from loopkeeper_agent.harness.base import CannotStart, NotYet
from loopkeeper_agent.host.client import HostError
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.session import Cause


class Background:
    def __init__(self, clock: Clock, wake: Callable[[], None]) -> None:
        self._clock, self._wake = clock, wake
        self._task: asyncio.Task[None] | None = None
        self._doing = Cause(reason="", message="")
        self._failure: CannotStart | None = None
        self._failures, self._retry_at = 0, 0.0
        self._inputs: object = None  # of the latest try

    @property
    def running(self) -> bool:
        """Raises what the work raised, if that was not foreseen."""
        if self._task and self._task.done():
            task, self._task = self._task, None
            task.result()
        return self._task is not None

    def pursue(
        self, work: Callable[[], Coroutine[None, None, None]], doing: Cause, inputs: object, longest_wait: float
    ) -> CannotStart:
        """Start a try if one is due, as it is at once for other `inputs`. Returns what to report meanwhile.

        A failure is reported until a try gets past it, so that the status does not flicker.
        """
        if not self.running and (self._clock.monotonic() >= self._retry_at or inputs != self._inputs):
            self._doing, self._inputs = doing, inputs
            self._task = asyncio.create_task(self._try(work, longest_wait))
            self._task.add_done_callback(lambda _: self._wake())
        if failure := self._failure:
            return (NotYet if isinstance(failure, NotYet) else CannotStart)(failure.cause.reason, failure.cause.message)
        return NotYet(self._doing.reason, self._doing.message)

    def advance(self, doing: Cause) -> None:
        """For the work to say where it is."""
        if (doing, None) != (self._doing, self._failure):
            self._doing, self._failure = doing, None
            self._wake()

    async def cancel(self) -> bool:
        """Whether there was anything to cancel."""
        task, self._task = self._task, None
        if task and task.cancel():
            await asyncio.wait([task])
        return task is not None

    async def _try(self, work: Callable[[], Coroutine[None, None, None]], longest_wait: float) -> None:
        try:
            await work()
            self._failure, self._failures, self._retry_at = None, 0, 0
        except (CannotStart, HostError) as error:
            self._failure = error if isinstance(error, CannotStart) else CannotStart("HostError", str(error))
            self._failures += 1
            self._retry_at = self._clock.monotonic() + min(2 ** min(self._failures, 10), longest_wait)
