"""The health of each node, judged by its agent's Lease and its Node object."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from loopkeeper_api.lease import AgentLease, lease_name
from loopkeeper_api.meta import Model, Resource
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.store import Change, Store

OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
_KEEP_LEASE = 600  # seconds, after its Node was deleted


class Taint(Model):
    key: str


class NodeSpec(Model):
    unschedulable: bool = False
    taints: list[Taint] = []


class Node(Resource):
    spec: NodeSpec = NodeSpec()


class Health(Enum):
    READY = auto()
    NO_HOST = auto()  # the agent answers, its session host does not
    CORDONED = auto()
    SILENT = auto()
    GONE = auto()  # somebody has asserted that the machine is off, or rescheduleAfter has passed


@dataclass
class _Record:
    heard: float  # by our own clock, so that a node's clock does not matter
    silence: float = 0  # how long it has not renewed its Lease although the API server answered
    health: Health | None = None
    agent_pod: str = ""


class NodeHealth:
    """`listeners` get a node's name when its health or its agent pod is new."""

    def __init__(self, leases: Store[AgentLease], nodes: Store[Node], config: LiveConfig, clock: Clock) -> None:
        self.listeners: list[Callable[[str], None]] = []
        self._leases, self._nodes, self._config, self._clock = leases, nodes, config, clock
        self._records: dict[str, _Record] = {}  # only of nodes that have a Node or a Lease
        self._reachable_since = self._checked = clock.monotonic()  # both about the API server
        for lease in leases.objects.values():
            age = -clock.seconds_left(lease.spec.renew_time, 0) if lease.spec.renew_time else 0
            # A skewed clock must not make a node look gone, only silent until its next renewal.
            self._records[lease.node] = _Record(self._checked, min(max(age, 0), config.current.node_silent_after))
        for name in self._records.keys() | nodes.objects.keys():
            self._update(name)
        leases.listeners.append(self._lease_changed)
        nodes.listeners.append(lambda _change, node, _old: self._update(node.name))

    def health(self, node: str) -> Health:
        record = self._records.get(node)
        return record.health if record and record.health else self._judge(node, 0)

    def agent_pod(self, node: str) -> str:
        return self._records[node].agent_pod if node in self._records else ""

    def ready_nodes(self) -> list[str]:
        return [node for node, record in self._records.items() if record.health is Health.READY]

    async def run(self) -> None:
        while True:
            await asyncio.sleep(min(self._config.current.node_silent_after / 8, 2))
            await self.check()

    async def check(self) -> None:
        """Notice silence, which no watch reports. No agent can renew while the API server is away."""
        try:
            await asyncio.gather(*map(self._read_lease, filter(self._nearly_due, self._records)))
            answered = True
        except KubeError:
            answered = False
        now = self._clock.monotonic()
        # A long gap means that the API server was frozen, or we were.
        if not answered or now - self._checked > self._config.current.node_silent_after / 2:
            self._reachable_since = now
        self._checked = now
        for name, record in list(self._records.items()):
            record.silence = max(record.silence, self._unheard(record))
            self._update(name)
        await self._delete_old_leases()

    def _unheard(self, record: _Record) -> float:
        return self._clock.monotonic() - max(record.heard, self._reachable_since)

    def _nearly_due(self, name: str) -> bool:
        """Whether it is about to be called silent or gone. A node that renews on time never is."""
        record, config = self._records[name], self._config.current
        if record.health is Health.GONE or lease_name(name) in self._leases.unreadable:
            return False
        due = config.node_silent_after + (config.reschedule_after if record.health is Health.SILENT else 0)
        return self._unheard(record) >= due - config.node_silent_after / 2

    async def _read_lease(self, name: str) -> None:
        """It may be our watch that is silent."""
        fresh, cached = await self._leases.read(lease_name(name)), self._leases.get(lease_name(name))
        if fresh and (not cached or fresh.version != cached.version):
            self._heard(name)

    async def _delete_old_leases(self) -> None:
        for name, record in list(self._records.items()):
            lease = self._leases.get(lease_name(name))
            if lease and record.silence > _KEEP_LEASE and not self._exists(name):
                try:
                    await self._leases.delete_on_server(lease)
                except KubeError:
                    return

    def _heard(self, name: str) -> None:
        record = self._records.setdefault(name, _Record(0))
        record.heard, record.silence = self._clock.monotonic(), 0

    def _exists(self, name: str) -> bool:
        return name in self._nodes.objects or name in self._nodes.unreadable

    def _update(self, name: str) -> None:
        record = self._records.setdefault(name, _Record(self._clock.monotonic()))
        lease = self._leases.get(lease_name(name))
        before = record.health, record.agent_pod
        record.health, record.agent_pod = self._judge(name, record.silence), lease.spec.holder_identity if lease else ""
        if not lease and not self._exists(name):
            del self._records[name]
        # Most of a cluster's nodes may have no agent, and their arrival changes nothing.
        if (record.health, record.agent_pod) != before and (before[0] or lease):
            for listener in self.listeners:
                listener(name)

    def _judge(self, name: str, silence: float) -> Health:
        node, lease, config = self._nodes.get(name), self._leases.get(lease_name(name)), self._config.current
        if not self._exists(name) or (node and any(taint.key == OUT_OF_SERVICE for taint in node.spec.taints)):
            return Health.GONE
        may_be_renewing = lease_name(name) in self._leases.unreadable
        if silence >= config.node_silent_after + config.reschedule_after and not may_be_renewing:
            return Health.GONE
        if not lease or silence >= config.node_silent_after:
            return Health.SILENT
        if node and node.spec.unschedulable:
            return Health.CORDONED
        return Health.READY if lease.ready else Health.NO_HOST

    def _lease_changed(self, change: Change, lease: AgentLease, old: AgentLease | None) -> None:
        if change is Change.PUT:
            self._heard(lease.node)
        self._update(lease.node)
