"""The agent's Lease: that it is alive, and which work items it holds."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from datetime import UTC, datetime

import structlog

from loopkeeper_agent.host_client import HostError
from loopkeeper_agent.state import AgentState
from loopkeeper_api import labels
from loopkeeper_api.lease import Active, holdings, lease_name
from loopkeeper_api.meta import Json
from loopkeeper_api.runtime.kube import LEASES, KubeError
from loopkeeper_api.runtime.settings import required, setting

log = structlog.get_logger()

_SETTLE = 0.25


class Heartbeat:
    def __init__(self, agent: AgentState, active: Callable[[], dict[str, Active]]) -> None:
        self.ready = False  # as last published
        self.changed = asyncio.Event()
        self._agent, self._active = agent, active
        self._stored: list[str] = []

    async def run(self) -> None:
        agent, renewed, published = self._agent, 0.0, dict[str, str]()
        while not (agent.connected or agent.outage):  # so that a restart never says that it holds nothing
            await asyncio.sleep(0.02)
        while True:
            self.changed.clear()
            every = min(agent.config.current.node_silent_after / 4, 10)
            annotations = await self._annotations()
            try:
                if annotations != published or time.monotonic() >= renewed + every:
                    await self._renew(annotations)
                    renewed, published, self.ready = time.monotonic(), annotations, agent.connected
            except KubeError as error:
                log.warning("lease.failed", error=str(error))
                await asyncio.sleep(1)
                continue
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self.changed.wait(), renewed + every - time.monotonic())
                await asyncio.sleep(_SETTLE)

    async def _annotations(self) -> dict[str, str]:
        agent = self._agent
        annotations = {labels.NODE: agent.node, labels.READY: "false" if agent.outage else "true"}
        if local := setting("LOCAL_DIR"):
            annotations[labels.LOCAL_DIR] = local
        if agent.connected:
            with contextlib.suppress(HostError):
                self._stored = await agent.host.names(agent.sessions_dir)
            annotations |= holdings(self._active(), self._stored)
        return annotations

    async def _renew(self, annotations: dict[str, str]) -> None:
        kube, name = self._agent.kube, lease_name(self._agent.node)
        body: Json = {
            "metadata": {"name": name, "labels": {labels.COMPONENT: "node-agent"}, "annotations": annotations},
            "spec": {
                "holderIdentity": required("POD_NAME"),
                "leaseDurationSeconds": max(1, int(min(self._agent.config.current.node_silent_after, 2**31 - 1))),
                "renewTime": datetime.now(UTC).isoformat(timespec="microseconds"),
            },
        }
        try:
            await kube.patch(LEASES, name, body)
        except KubeError as error:
            if error.status != 404:
                raise
            await kube.create(LEASES, body)
