"""The agent's Lease: that it is alive, and which work items it holds."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

import structlog

from loopkeeper_agent.node.connection import Connection
from loopkeeper_agent.node.identity import Node
from loopkeeper_api import labels
from loopkeeper_api.lease import lease_name
from loopkeeper_api.meta import Json
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import LEASES, Kube, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig

log = structlog.get_logger()

_BATCH = 0.25  # changes within this time share one write


class LeaseWriter:
    def __init__(self, kube: Kube, node: Node, config: LiveConfig, clock: Clock) -> None:
        self.ready = False  # as last published
        self.changed = asyncio.Event()
        self._kube, self._node, self._config, self._clock = kube, node, config, clock

    async def run(self, connection: Connection, holdings: Callable[[], Awaitable[dict[str, str]]]) -> None:
        renewed, published = 0.0, dict[str, str]()
        while not (connection.up or connection.outage):  # so that a restart never says that it holds nothing
            await asyncio.sleep(0.02)
        while True:
            self.changed.clear()
            every = min(self._config.current.node_silent_after / 4, 10)
            annotations = {labels.NODE: self._node.name, labels.READY: "false" if connection.outage else "true"}
            if self._node.local_dir:
                annotations[labels.LOCAL_DIR] = self._node.local_dir
            if connection.up:
                annotations |= await holdings()
            try:
                if annotations != published or self._clock.monotonic() >= renewed + every:
                    await self._renew(annotations)
                    renewed, published, self.ready = self._clock.monotonic(), annotations, connection.up
            except KubeError as error:
                log.warning("lease.failed", error=str(error))
                await asyncio.sleep(1)
                continue
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.changed.wait(), renewed + every - self._clock.monotonic())
                await asyncio.sleep(_BATCH)

    async def _renew(self, annotations: dict[str, str]) -> None:
        name = lease_name(self._node.name)
        body: Json = {
            "metadata": {"name": name, "labels": {labels.COMPONENT: "node-agent"}, "annotations": annotations},
            "spec": {
                "holderIdentity": self._node.pod,
                "leaseDurationSeconds": max(1, int(min(self._config.current.node_silent_after, 2**31 - 1))),
                "renewTime": datetime.fromtimestamp(self._clock.time(), UTC).isoformat(timespec="microseconds"),
            },
        }
        try:
            await self._kube.patch(LEASES, name, body)
        except KubeError as error:
            if error.status != 404:
                raise
            await self._kube.create(LEASES, body)
