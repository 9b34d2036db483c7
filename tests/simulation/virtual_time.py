"""An event loop that never waits: when nothing is ready, its clock jumps to the next timer."""

import asyncio
import selectors

from loopkeeper_api.runtime.clock import Clock


class _Jump(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for ever"
        self.now += timeout and timeout + 1e-6  # or rounding could keep a deadline just ahead
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(_Jump())

    def time(self):
        return self._selector.now


class VirtualClock(Clock):
    offset = 1_800_000_000.0

    def time(self):
        return self.offset + self.monotonic()

    def monotonic(self):
        return asyncio.get_running_loop().time()
