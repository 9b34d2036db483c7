"""The back end on a cluster: asking the operator for a pod. `loopkeeper_api.sandbox_pods` has the agreement."""

import asyncio
import contextlib
import shlex
from collections.abc import Callable
from pathlib import Path

from loopkeeper_agent.harness.base import NotYet, Place
from loopkeeper_agent.host.client import HostClient, HostError
from loopkeeper_agent.sandbox.backend import Blueprint, is_listening
from loopkeeper_api.sandbox_pods import ORDERS, START, WAITING_FOR_POD

_EAGER_FOR = 15.0  # seconds; a pod that takes longer is found at one of the session's own tries
_ENDS_IN = 10.0
_LOOK_EVERY = 0.03


class Pods:
    """The orders are files on the node, so they outlast the agent and the session host."""

    def __init__(
        self, host: HostClient, run_dir: Path, orders_changed: Callable[[], None], wake: Callable[[str], None]
    ) -> None:
        self._host, self._orders, self._orders_changed, self._wake = host, run_dir / ORDERS, orders_changed, wake
        self._lookouts: dict[str, asyncio.Task[None]] = {}

    async def check(self) -> None:
        """What is in a pod's way is the operator's to say."""

    async def ordered(self) -> list[str]:
        return await self._host.names(self._orders)

    async def create(self, place: Place, blueprint: Blueprint) -> None:
        order = self._orders / place.dir.root.name
        ordered, listening = await self._host.names(order), await is_listening(place)
        if listening and START in ordered:
            self._stop_looking(order.name)
            return
        if listening:
            raise NotYet(WAITING_FOR_POD, "waiting for the operator to delete its earlier pod")
        if START not in ordered:
            await self._host.write(order / START, f"exec python3 {shlex.join(blueprint.arguments)}\n")
            self._orders_changed()
        if order.name not in self._lookouts:
            self._lookouts[order.name] = asyncio.create_task(self._wake_when_up(place))
        raise NotYet(WAITING_FOR_POD, "waiting for its pod")

    async def remove(self, place: Place) -> None:
        self._stop_looking(place.dir.root.name)
        if await self._host.names(order := self._orders / place.dir.root.name):
            await self._host.remove(order)
            self._orders_changed()
            await _until(place, listening=False, seconds=_ENDS_IN)

    def _stop_looking(self, item: str) -> None:
        if lookout := self._lookouts.pop(item, None):
            lookout.cancel()

    async def _wake_when_up(self, place: Place) -> None:
        with contextlib.suppress(HostError):
            if await _until(place, listening=True, seconds=_EAGER_FOR):
                self._wake(place.dir.root.name)


async def _until(place: Place, *, listening: bool, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while await is_listening(place) != listening:
                await asyncio.sleep(_LOOK_EVERY)
            return True
    return False
