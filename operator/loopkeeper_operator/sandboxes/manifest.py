"""A session's pod, from the chart's template. The chart's admission policy holds the operator to this shape."""

from collections.abc import Collection

import yaml

from loopkeeper_api import layout
from loopkeeper_api.meta import Json, Resource
from loopkeeper_api.names import digest
from loopkeeper_api.sandbox_config import Sandbox, amount
from loopkeeper_api.sandbox_pods import CACHES, ORDERS, READABLE, START, WRITABLE
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.scheduling.pod import PREFIX, SETTINGS

TEMPLATE = "loopkeeper-sandbox"
_DATA = "/var/lib/loopkeeper"  # as in the session host, so that a path means the same in both
_ORDER = "/run/sandbox"


class Template(Resource):
    """The chart's ConfigMap."""

    data: dict[str, str]


def settings_digest(template: Template, sandbox: Sandbox) -> str:
    return digest(
        template.data["pod.yaml"] + sandbox.model_dump_json(include={"image", "resources", "runtime_class_name"})
    )


def manifest(template: Template, directory: str, item: WorkItem | None, sandbox: Sandbox) -> Json:
    """Without an item, for a directory whose resource is gone, it has no caches."""
    pod: Json = yaml.load(template.data["pod.yaml"], yaml.CSafeLoader)
    meta, spec = pod["metadata"], pod["spec"]
    (container,), (init,) = spec["containers"], spec["initContainers"]
    meta["name"] = PREFIX + directory
    meta["annotations"][SETTINGS] = settings_digest(template, sandbox)
    # With an owner, an uninstall leaves no pod. With a controller, `kubectl drain` does not stop at it.
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": template.name, "uid": template.metadata.uid}
    meta["ownerReferences"] = [owner | {"controller": True}]
    if name := sandbox.runtime_class_name.strip():
        spec["runtimeClassName"] = name
    init["args"] = [directory]
    container["image"] = sandbox.image.strip() or container["image"]
    container["command"] = ["sh", f"{_ORDER}/{START}"]
    container["resources"] = init["resources"] = _resources(sandbox)
    container["volumeMounts"] = _mounts(directory, item)
    return pod


def hold_to(pod: Json, node: str) -> None:
    """Also if the node is cordoned, since the session stays there."""
    _require(pod, "In", [node])
    pod["spec"]["tolerations"].append({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"})


def keep_from(pod: Json, nodes: Collection[str]) -> None:
    """It names the nodes that will not do, so that an autoscaler can see that a new one would."""
    if nodes:
        _require(pod, "NotIn", sorted(nodes))


def _mounts(directory: str, item: WorkItem | None) -> list[Json]:
    own = f"{layout.SESSIONS}/{directory}"
    mounts: list[Json] = [{"name": "run", "mountPath": _ORDER, "subPath": f"{ORDERS}/{directory}", "readOnly": True}]
    for name in (*WRITABLE, *READABLE):
        mount = {"name": "data", "mountPath": f"{_DATA}/{own}/{name}", "subPath": f"{own}/{name}"}
        mounts.append(mount | {"readOnly": name in READABLE})
    if item:
        caches = f"cache/$(NODE_NAME)/shared/{digest(item.key.partition('#')[0], 16)}"
        mounts.append({"name": "data", "mountPath": f"{_DATA}/{own}/{CACHES}", "subPathExpr": caches})
    return mounts


def _require(pod: Json, operator: str, nodes: list[str]) -> None:
    affinity = pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
    required = affinity.setdefault("requiredDuringSchedulingIgnoredDuringExecution", {"nodeSelectorTerms": [{}]})
    for term in required["nodeSelectorTerms"]:
        # A requirement on a field takes only one value.
        fields = [{"key": "metadata.name", "operator": operator, "values": [node]} for node in nodes]
        term["matchFields"] = [*term.get("matchFields", []), *fields]


def _resources(sandbox: Sandbox) -> Json:
    """Kubernetes refuses a request above its limit, as when somebody lowers only the limit."""
    limits = sandbox.resources.limits
    requests = {
        name: min(asked, limits.get(name, asked), key=amount) for name, asked in sandbox.resources.requests.items()
    }
    return {"requests": requests, "limits": limits}
