"""What the operator reads of a sandbox's pod, and what that means to people. All pure."""

from datetime import datetime

from loopkeeper_api.labels import GROUP
from loopkeeper_api.meta import Json, Metadata, Model, Resource
from loopkeeper_api.session import Cause

SELECTOR = "app.kubernetes.io/name=loopkeeper,app.kubernetes.io/component=sandbox"
PREFIX = "sandbox-"  # and then the name of the session's directory; the admission policy relies on that

SETTINGS = f"{GROUP}/settings"  # annotation: a digest of what the chart and the config say about the pod

UNSCHEDULABLE, FAILED = "Unschedulable", "SandboxFailed"
_NO_IMAGE = frozenset({"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"})
_NO_CONTAINER = frozenset({"CreateContainerError", "CreateContainerConfigError", "RunContainerError"})
_IMAGE_NEEDS = "see what sandbox.image needs in docs/isolation.md"


class Notice(Cause):
    since: datetime


class _State(Model):
    reason: str = ""
    message: str = ""
    exit_code: int = 0
    started_at: datetime | None = None


class _ContainerStatus(Model):
    image: str = ""
    state: dict[str, _State] = {}


class _Condition(Model):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class _Status(Model):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    conditions: list[_Condition] = []
    init_container_statuses: list[_ContainerStatus] = []
    container_statuses: list[_ContainerStatus] = []


class _Container(Model):
    resources: Json = {}


class _Spec(Model):
    node_name: str | None = None
    affinity: Json = {}
    containers: list[_Container] = []


class _Metadata(Metadata):
    deletion_timestamp: datetime | None = None


class Pod(Resource):
    metadata: _Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def directory(self) -> str:
        return self.name.removeprefix(PREFIX)

    @property
    def leaving(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def over(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def running_since(self) -> datetime | None:
        return next(
            (c.state["running"].started_at for c in self.status.container_statuses if "running" in c.state), None
        )

    @property
    def placed_at(self) -> datetime:
        """When it got its node, or was first found to fit none."""
        scheduled = self.condition("PodScheduled")
        return (scheduled and scheduled.last_transition_time) or self.metadata.creation_timestamp

    def nodes_named(self, operator: str) -> set[str]:
        """Those that its affinity holds it to (`In`) or keeps it from (`NotIn`)."""
        required = self.spec.affinity.get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution", {})
        fields = [field for term in required.get("nodeSelectorTerms", []) for field in term.get("matchFields", [])]
        return {field["values"][0] for field in fields if field["operator"] == operator}

    def condition(self, type: str) -> _Condition | None:
        return next((c for c in self.status.conditions if c.type == type), None)


def obstacle(pod: Pod) -> Notice | None:
    """What keeps it from running."""
    scheduled = pod.condition("PodScheduled")
    if scheduled and scheduled.reason == UNSCHEDULABLE:
        why = scheduled.message.partition(" preemption:")[0].removesuffix(" no new claims to deallocate,").rstrip(".")
        message = f"its pod cannot be scheduled: {why}; add a node, or lower sandbox.resources.requests"
        return Notice(reason=UNSCHEDULABLE, message=message, since=pod.placed_at)
    for container in [*pod.status.init_container_statuses, *pod.status.container_statuses]:
        waiting = container.state.get("waiting", _State())
        if waiting.reason in _NO_IMAGE:
            message = f"its pod cannot get the image {container.image}; check sandbox.image and image.pullSecrets"
            return Notice(reason="ImageMissing", message=message, since=pod.placed_at)
        if waiting.reason in _NO_CONTAINER:
            return Notice(reason=FAILED, message=f"its pod cannot start: {waiting.message}", since=pod.placed_at)
    return None


def ending(pod: Pod) -> Cause | None:
    """Why it has ended or is ending, unless that was asked for. Never its output, which an agent can write."""
    status, disruption = pod.status, pod.condition("DisruptionTarget")
    ended = next((c.state["terminated"] for c in status.container_statuses if "terminated" in c.state), _State())
    if ended.reason == "OOMKilled":
        limit = pod.spec.containers[0].resources.get("limits", {}).get("memory")
        fix = f" at its limit of {limit}; raise sandbox.resources.limits.memory" if limit else " on its node"
        return Cause(reason="OutOfMemory", message=f"its pod ran out of memory{fix}")
    if status.reason == "Evicted" or (disruption and disruption.status == "True"):
        why = status.message or (disruption.message if disruption else "")
        return Cause(reason="Evicted", message=f"its pod was evicted: {why.strip().rstrip('.')}")
    if status.phase != "Failed" or pod.leaving:
        return None
    if any(_could_not_run(c.state.get("terminated", _State())) for c in status.init_container_statuses):
        fix = (
            "check that image.sessionHost is of this release, and that the runtime class lets a pod set its links down"
        )
        return Cause(reason=FAILED, message=f"its pod's network could not be cut off; {fix}")
    if _could_not_run(ended):
        return Cause(reason=FAILED, message=f"its pod cannot run sh and python3; {_IMAGE_NEEDS}")
    return Cause(reason="SandboxEnded", message=f"its pod ended: {status.message or 'its node stopped it'}")


def _could_not_run(ended: _State) -> bool:
    """As opposed to being ended by a signal or a reboot."""
    return ended.reason in ("StartError", "ContainerCannotRun") or 0 < ended.exit_code < 128
