"""Whether a session should have a pod, and whether the one that it has will do. All pure."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from loopkeeper_api.meta import find_condition
from loopkeeper_api.sandbox_pods import WAITING_FOR_POD
from loopkeeper_api.session import Session
from loopkeeper_operator.scheduling.capacity import is_asleep
from loopkeeper_operator.scheduling.pod import FAILED, SETTINGS, Pod, ending, obstacle

_AGENT_PATIENCE = 300  # seconds for a new node to pull the images, start its agent and ask for the pod
_ANSWER_PATIENCE = 60
_RECHECK = 5
_RETRY_FAILED = 30


@dataclass(frozen=True)
class Wish:
    node: str | None  # None leaves it to kube-scheduler
    asked: bool = False  # by that node's agent
    awaited: bool = False  # the agent says that it does not answer


@dataclass(frozen=True)
class ClosedNodes:
    """Those that take no new session. A pod stays on an unready one: it may be new, and still pulling its images."""

    full: set[str]
    unready: set[str]

    @property
    def all(self) -> set[str]:
        return self.full | self.unready


def wish_of(session: Session | None, asking: Collection[str], unclaimed_on: str | None) -> Wish | None:
    """`asking` are the nodes whose agents ask for the pod. `unclaimed_on` has one that no agent has yet asked for."""
    node, seen = (session.status.node_name, session.observed) if session else (None, None)
    if node in asking:
        return Wish(node, asked=True, awaited=bool(seen and seen.waiting and seen.waiting.reason == WAITING_FOR_POD))
    if session and session.running and node and node == unclaimed_on and not is_asleep(session):
        return None if seen and seen.problem else Wish(node)
    if asking:  # to save the work in a directory that the session has left
        return Wish(min(asking), asked=True)
    scheduled = find_condition(session.status.conditions, "Scheduled") if session and session.running else None
    return Wish(None) if scheduled and scheduled.reason == WAITING_FOR_POD else None


def time_left(pod: Pod, wish: Wish, settings: str, nodes: ClosedNodes, now: datetime) -> float | None:
    """The seconds until the pod is due to be replaced or looked at again; 0 for at once, None while it will do."""

    def after(start: datetime, seconds: float) -> float:
        return max(seconds - (now - start).total_seconds(), 0)

    node, held_to = pod.spec.node_name, pod.nodes_named("In")
    misplaced = wish.node not in ({node} if node else held_to) if wish.node else bool(held_to)
    if misplaced:
        return 0
    # A pod that runs keeps its settings, or a change in the config would end every harness.
    if pod.metadata.annotations.get(SETTINGS) != settings and (pod.over or obstacle(pod)):
        return 0
    if pod.over:
        cause = ending(pod)
        return after(pod.metadata.creation_timestamp, _RETRY_FAILED if cause and cause.reason == FAILED else _RECHECK)
    if wish.asked:  # what runs in there may have removed its socket
        return after(pod.running_since, _ANSWER_PATIENCE) if wish.awaited and pod.running_since else None
    if node:
        return 0 if not wish.node and node in nodes.full else min(after(pod.placed_at, _AGENT_PATIENCE), _RECHECK)
    return 0 if obstacle(pod) and pod.nodes_named("NotIn") - nodes.all else _RECHECK
