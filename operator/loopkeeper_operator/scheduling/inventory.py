"""What the nodes say that they run and store, from their agents' Leases."""

from loopkeeper_api.lease import Active, AgentLease, short_id
from loopkeeper_api.names import TmuxName, directory_name
from loopkeeper_api.runtime.store import Change, Store
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.scheduling.nodes import Health, NodeHealth


class Inventory:
    def __init__(self, leases: Store[AgentLease], nodes: NodeHealth) -> None:
        self.nodes = nodes
        self._leases = leases
        self._active: dict[str, dict[str, Active]] = {}  # short id to node to what runs there
        self._names: dict[TmuxName, str] = {}  # tmux name to short id
        for lease in leases.objects.values():
            self._index(Change.PUT, lease, None)
        leases.listeners.append(self._index)

    def running(self, item: WorkItem) -> dict[str, Active]:
        """The nodes that have a tmux session for the item, unless they are gone."""
        found = self._active.get(short_id(directory_name(item)), {})
        return {node: active for node, active in found.items() if self.nodes.health(node) is not Health.GONE}

    def storing(self, item: WorkItem) -> list[str]:
        """The ready nodes that have the item's directory."""
        key = short_id(directory_name(item))
        nodes = (lease.node for lease in self._leases.objects.values() if key in lease.stored)
        return [node for node in nodes if self.nodes.health(node) is Health.READY]

    def name_is_taken(self, name: TmuxName, item: WorkItem) -> bool:
        """Whether another item's tmux session has this name, even one whose resource is missing."""
        return name in self._names and self._names[name] != short_id(directory_name(item))

    def _index(self, change: Change, lease: AgentLease, old: AgentLease | None) -> None:
        if change is Change.PUT and old and old.metadata.annotations == lease.metadata.annotations:
            return
        if old:
            for key, active in old.active.items():
                self._names.pop(active.tmux_session, None)
                if self._active.get(key, {}).pop(old.node, None) and not self._active[key]:
                    del self._active[key]
        if change is Change.PUT:
            for key, active in lease.active.items():
                self._names[active.tmux_session] = key
                self._active.setdefault(key, {})[lease.node] = active
