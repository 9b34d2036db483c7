"""Keeping the size of a session's change current, in the background."""

import asyncio
import contextlib
from collections.abc import Callable

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.host.client import HostError
from loopkeeper_agent.workspace.changes import keep_patch, measure
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.turns import Work

_WHILE_WORKING = 20.0
_DELAY = 0.05  # so that git does not slow the start or the reply that prompted it


class WorkMeter:
    def __init__(self, place: Place, wake: Callable[[], None], clock: Clock) -> None:
        self.work: Work | None = None
        self._place, self._wake, self._clock = place, wake, clock
        self._task: asyncio.Task[None] | None = None
        self._measured_for: object = None
        self._measured_at = 0.0

    @property
    def busy(self) -> bool:
        return bool(self._task and not self._task.done())

    def refresh(self, occasion: object, *, working: bool) -> float:
        """Measure once for each new `occasion`, and now and then while it works. Returns the seconds until then."""
        if self.busy:
            return NEVER
        left = self._measured_at + _WHILE_WORKING - self._clock.monotonic() if working and self.work else NEVER
        if occasion == self._measured_for and left > 0:
            return left
        self._measured_for = occasion
        self._task = asyncio.create_task(self._measure())
        return NEVER

    def assume(self, occasion: object, work: Work | None) -> None:
        """What the last agent reported, so that a restart does not run git in every workspace."""
        self._measured_for, self.work = occasion, work

    def cancel(self) -> None:
        if self._task:
            self._task.cancel()

    async def _measure(self) -> None:
        await asyncio.sleep(_DELAY)
        with contextlib.suppress(HostError):
            if await self._place.host.names(self._place.dir.workspace / ".git"):
                measured = await measure(self._place)
                if measured and self._place.sandbox:
                    await keep_patch(self._place)
                self.work = measured or self.work
        self._measured_at = self._clock.monotonic()
        if self.work:
            asyncio.get_running_loop().call_soon(self._wake)  # once this task is done
