"""What the operator's parts share: the API client, the config, and caches of the resources."""

from loopkeeper_api import workitem
from loopkeeper_api.lease import AGENT_SELECTOR, AgentLease, short_id
from loopkeeper_api.message import Message
from loopkeeper_api.meta import Model, Resource
from loopkeeper_api.names import directory_name
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.kube import LEASES, MESSAGES, NODES, SESSIONS, Kube
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Session, State
from loopkeeper_api.workitem import WorkItem


class Taint(Model):
    key: str


class NodeSpec(Model):
    unschedulable: bool = False
    taints: list[Taint] = []


class Node(Resource):
    spec: NodeSpec = NodeSpec()


class Sessions(Store[Session]):
    def __init__(self, kube: Kube) -> None:
        super().__init__(kube, SESSIONS, Session, self._keys)

    def of_item(self, item: WorkItem) -> list[Session]:
        return self.find(f"item {item.key}")

    def linked_to(self, item: WorkItem) -> list[Session]:
        return self.find(f"linked {item.key}")

    def on_node(self, node: str) -> list[Session]:
        return self.find(f"node {node}")

    def with_tmux_name(self, name: str) -> list[Session]:
        return self.find(f"tmux {name}")

    def without_directory(self, directory_id: str) -> list[Session]:
        """Retained sessions that no node has been found to store, by their directory's `short_id`."""
        return self.find(f"unstored {directory_id}")

    @staticmethod
    def _keys(session: Session) -> list[str]:
        unstored = session.spec.state is State.RETAINED and not session.status.node_name
        return [
            *([f"unstored {short_id(directory_name(session.item))}"] if unstored else []),
            f"item {session.item.key}",
            f"node {session.status.node_name or ''}",
            f"tmux {session.status.tmux_session or ''}",
            *(f"linked {workitem.parse(ref).key}" for ref in session.spec.linked_items),
        ]


class OperatorState:
    """Every cache is filled, and the config is loaded, before any part starts to run."""

    def __init__(self, kube: Kube) -> None:
        self.kube = kube
        self.config = LiveConfig(kube)
        self.events = Recorder(kube, "loopkeeper-operator")
        self.sessions = Sessions(kube)
        self.messages = Store(kube, MESSAGES, Message, lambda message: [message.spec.session])
        self.leases = Store(kube, LEASES, AgentLease, labelSelector=AGENT_SELECTOR)
        self.nodes = Store(kube, NODES, Node)
