"""A session's adapter, kept for as long as its settings stay the same."""

from collections.abc import Callable

from loopkeeper_agent.harness.base import Adapter, Place
from loopkeeper_agent.harness.registry import ADAPTERS
from loopkeeper_api.config import Harness


class AdapterCache:
    def __init__(self, place: Place, wake: Callable[[], None]) -> None:
        self._place, self._wake = place, wake
        self._adapter: Adapter | None = None

    async def get(self, harness: Harness | None) -> Adapter | None:
        """A harness that is taken out of the config keeps its adapter, but is not started again."""
        if harness and (not self._adapter or self._adapter.harness != harness):
            await self.close()
            self._adapter = ADAPTERS[harness.kind](self._place, harness)
            self._adapter.wake = self._wake
        return self._adapter

    async def close(self) -> None:
        if self._adapter:
            await self._adapter.close()
        self._adapter = None
