"""The nodes: which can be trusted, judging by their agents' Leases and their Node objects."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from enum import Enum, auto

from loopkeeper_api.lease import Active, AgentLease, lease_name, short_id
from loopkeeper_api.meta import seconds_left
from loopkeeper_api.names import TmuxName, directory_name
from loopkeeper_api.runtime.kube import LEASES, KubeError
from loopkeeper_api.runtime.store import Change
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.state import Node, OperatorState

OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"


class Health(Enum):
    READY = auto()
    NO_HOST = auto()  # the agent answers, its session host does not
    CORDONED = auto()
    SILENT = auto()
    GONE = auto()  # somebody has asserted that the machine is off


class Fleet:
    def __init__(self, state: OperatorState, changed: Callable[[str], None]) -> None:
        """`changed(node)` is called when a node's health or agent pod is new."""
        self._state, self._changed = state, changed
        self._started = time.monotonic()
        self._heard: dict[str, float] = {}  # by our own clock, so that a node's clock does not matter
        self._views: dict[str, tuple[Health, str]] = {}
        self._active: dict[str, dict[str, Active]] = {}  # short id to node to what runs there
        self._names: dict[TmuxName, str] = {}  # tmux name to short id
        for lease in state.leases.objects.values():
            age = -seconds_left(lease.spec.renew_time, 0) if lease.spec.renew_time else 0
            # A skewed clock must not make a node look gone, only silent until its next renewal.
            self._heard[lease.node] = self._started - min(max(age, 0), state.config.current.node_silent_after)
            self._index(None, lease)
        state.leases.listeners.append(self._lease_changed)
        state.nodes.listeners.append(self._node_changed)

    def health(self, node: str) -> Health:
        return self._view(node)[0]

    def agent_pod(self, node: str) -> str:
        return self._view(node)[1]

    def ready_nodes(self) -> list[str]:
        return [node for node in self._heard if self.health(node) is Health.READY]

    def running(self, item: WorkItem) -> dict[str, Active]:
        """The nodes that say they have a tmux session for the item, unless they are gone."""
        found = self._active.get(short_id(directory_name(item)), {})
        return {node: active for node, active in found.items() if self.health(node) is not Health.GONE}

    def storing(self, item: WorkItem) -> list[str]:
        """The ready nodes that have the item's directory."""
        key = short_id(directory_name(item))
        leases = self._state.leases.objects.values()
        return [lease.node for lease in leases if key in lease.stored and self.health(lease.node) is Health.READY]

    def name_is_taken(self, name: TmuxName, item: WorkItem) -> bool:
        """Whether another item's tmux session has this name, even one whose resource is missing."""
        return name in self._names and self._names[name] != short_id(directory_name(item))

    async def run(self) -> None:
        """Notice silence, which no watch reports."""
        while True:
            await asyncio.sleep(min(self._state.config.current.node_silent_after / 8, 2))
            for node in list(self._views):
                with contextlib.suppress(KubeError):  # with the API server away, no node is to blame
                    await self._check(node)

    async def _check(self, node: str) -> None:
        health, lease = self._judge(node), self._state.leases.get(lease_name(node))
        if lease and health in (Health.SILENT, Health.GONE):
            if health is not self.health(node):
                # It may be our watch that is silent.
                fresh = await self._state.leases.read(lease.name)
                if fresh and fresh.version != lease.version:
                    self._heard[node] = time.monotonic()
            elif node not in self._state.nodes.objects and self._silence(node) > 600:
                await self._state.kube.delete(LEASES, lease)
        self._update(node)

    def _view(self, node: str) -> tuple[Health, str]:
        if node not in self._views:
            lease = self._state.leases.get(lease_name(node))
            self._views[node] = self._judge(node), lease.spec.holder_identity if lease else ""
        return self._views[node]

    def _update(self, node: str) -> None:
        if self._views.pop(node, None) != self._view(node):
            self._changed(node)

    def _silence(self, node: str) -> float:
        return time.monotonic() - self._heard.get(node, self._started)

    def _judge(self, name: str) -> Health:
        node, lease = self._state.nodes.get(name), self._state.leases.get(lease_name(name))
        config = self._state.config.current
        if not node or any(taint.key == OUT_OF_SERVICE for taint in node.spec.taints):
            return Health.GONE
        if self._silence(name) >= config.node_silent_after + config.reschedule_after:
            return Health.GONE
        if not lease or self._silence(name) >= config.node_silent_after:
            return Health.SILENT
        if node.spec.unschedulable:
            return Health.CORDONED
        return Health.READY if lease.ready else Health.NO_HOST

    def _lease_changed(self, change: Change, lease: AgentLease, old: AgentLease | None) -> None:
        if change is Change.PUT:
            self._heard[lease.node] = time.monotonic()
        self._index(old, lease if change is Change.PUT else None)
        self._update(lease.node)

    def _node_changed(self, change: Change, node: Node, old: Node | None) -> None:
        if node.name in self._views or node.name in self._heard:
            self._update(node.name)

    def _index(self, old: AgentLease | None, new: AgentLease | None) -> None:
        if old and new and old.metadata.annotations == new.metadata.annotations:
            return
        if old:
            for key, active in old.active.items():
                self._names.pop(active.tmux_session, None)
                if self._active.get(key, {}).pop(old.node, None) and not self._active[key]:
                    del self._active[key]
        if new:
            for key, active in new.active.items():
                self._names[active.tmux_session] = key
                self._active.setdefault(key, {})[new.node] = active
