"""Keeps autoscalers away from nodes with running sessions: to them, a node with only DaemonSet pods is empty."""

from collections.abc import Mapping

from loopkeeper_api.labels import GROUP
from loopkeeper_api.runtime.kube import NODES, Kube, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.queue import WorkQueue
from loopkeeper_api.runtime.settings import setting
from loopkeeper_api.runtime.store import Change, Store
from loopkeeper_api.session import Session
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.scheduling.nodes import Node

# The chart's admission policy lets the operator change these four annotations of a Node, and nothing else.
MARKS = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")
PROTECTED_BY = f"{GROUP}/protected-by"  # the namespaces whose releases need the node
ADDED_MARKS = f"{GROUP}/added-marks"  # the marks that a release put there, as opposed to an admin


def changes(annotations: Mapping[str, str], namespace: str, needed: bool) -> dict[str, str | None]:
    """The merge patch that brings a node's annotations in line with this release's need; empty if they are."""
    others = set(annotations.get(PROTECTED_BY, "").split()) - {namespace}
    holders = others | {namespace} if needed else others
    # A mark that somebody has given another value is theirs now.
    ours = {
        mark for mark in MARKS if mark in annotations.get(ADDED_MARKS, "").split() and annotations.get(mark) == "true"
    }
    if needed:
        ours |= {mark for mark in MARKS if mark not in annotations}
    wanted: dict[str, str | None] = dict.fromkeys(ours, "true" if holders else None)
    wanted[PROTECTED_BY] = " ".join(sorted(holders)) or None
    wanted[ADDED_MARKS] = " ".join(sorted(ours)) if holders and ours else None
    return {key: value for key, value in wanted.items() if annotations.get(key) != value}


def _needed_node(session: Session | None) -> str | None:
    """A suspended session counts, since its workspace and conversation are on the node."""
    return session.status.node_name if session and session.running else None


async def protect_nodes(kube: Kube, nodes: Store[Node], sessions: Sessions, config: LiveConfig) -> None:
    async def reconcile(name: str) -> None:
        if not (node := nodes.get(name)):
            return
        needed = config.current.protect_nodes and any(map(_needed_node, sessions.on_node(name)))
        if patch := changes(node.metadata.annotations, kube.namespace, needed):
            # With the version, two releases cannot overwrite each other's entry.
            metadata = {"resourceVersion": node.metadata.resource_version, "annotations": patch}
            try:
                await kube.patch(NODES, name, {"metadata": metadata})
            except KubeError as error:
                if error.status not in (404, 409):  # for those, the watch brings the newer node
                    raise

    def session_changed(change: Change, new: Session, old: Session | None) -> None:
        before, after = _needed_node(old), _needed_node(new if change is Change.PUT else None)
        if before != after:
            for name in filter(None, (before, after)):
                queue.add(name)

    def check_all() -> None:
        for name in nodes.objects:
            queue.add(name)

    queue = WorkQueue("node-protection", reconcile, workers=2, expected=(KubeError,))
    if not setting("LOCAL_DIR"):
        sessions.listeners.append(session_changed)
        nodes.listeners.append(lambda _change, node, _old: queue.add(node.name))
        config.listeners.append(check_all)
        check_all()
    await queue.run()
