"""The CustomResourceDefinitions, made from the models."""

from pydantic import BaseModel

from loopkeeper_api.labels import GROUP, VERSION
from loopkeeper_api.message import Message
from loopkeeper_api.meta import Json
from loopkeeper_api.session import Session


def definitions() -> list[Json]:
    age = _column("Age", ".metadata.creationTimestamp", "date")
    return [
        _definition(
            Session,
            "WorkItemSession",
            "wis",
            [".spec.workItem", ".spec.state", ".status.phase", ".status.nodeName", ".status.tmuxSession"],
            [
                _column("Work item", ".spec.workItem"),
                _column("State", ".spec.state"),
                _column("Phase", ".status.phase"),
                _column("Activity", ".status.observed.activity"),
                _column("Announced", ".status.announced", "boolean"),
                _column("Restarts", ".status.observed.restarts", "integer"),
                age,
                _column("Node", ".status.nodeName", wide=True),
                _column("Harness", ".status.harness", wide=True),
                _column("Tmux", ".status.tmuxSession", wide=True),
                _column("Reason", '.status.conditions[?(@.type=="Ready")].reason', wide=True),
                _column("Profile", ".status.profile", wide=True),
                _column("Cost", ".status.observed.usage.costUSD", "number", wide=True),
                _column("Pull request", ".status.pullRequest.ref", wide=True),
                _column("Title", ".status.title", wide=True),
                _column("Stage", ".status.stage"),
                _column("Note", ".status.note"),
            ],
        ),
        _definition(
            Message,
            "SessionMessage",
            "smsg",
            [".spec.session", ".status.phase", ".status.nodeName"],
            [
                _column("Session", ".spec.session"),
                _column("Sequence", ".status.sequence", "integer"),
                _column("Phase", ".status.phase"),
                _column("Reason", ".status.reason"),
                age,
                _column("Node", ".status.nodeName", wide=True),
                _column("Detail", ".status.message", wide=True),
            ],
        ),
    ]


def _column(name: str, path: str, type: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "type": type, "jsonPath": path} | ({"priority": 1} if wide else {})


def _definition(model: type[BaseModel], kind: str, short: str, fields: list[str], columns: list[Json]) -> Json:
    source = model.model_json_schema()
    schema = _structural(source, source["$defs"])
    schema["required"] = ["spec"]
    schema["properties"] |= {
        "apiVersion": {"type": "string", "description": "The version of this schema."},
        "kind": {"type": "string", "description": f"Always {kind}."},
        "metadata": {"type": "object"},
    }
    # With a default there is always a status for a JSON patch to add to.
    schema["properties"]["status"]["default"] = {}
    plural = f"{kind.lower()}s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": kind,
                "plural": plural,
                "singular": kind.lower(),
                "shortNames": [short],
                "categories": ["loopkeeper"],
            },
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "selectableFields": [{"jsonPath": path} for path in fields],
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


def _structural(node: Json, shared: Json) -> Json:
    """Kubernetes takes no references and no unions with null."""
    node = dict(node)
    if options := node.pop("anyOf", None):
        node = options[0] | node
    if reference := node.pop("$ref", None):
        node = shared[reference.rpartition("/")[2]] | node
    node.pop("title", None)
    node.pop("$defs", None)
    if node.get("default") in (None, [], ""):
        node.pop("default", None)
    if "items" in node:
        node["items"] = _structural(node["items"], shared)
    if "properties" in node:
        node["properties"] = {key: _structural(value, shared) for key, value in node["properties"].items()}
    return node
