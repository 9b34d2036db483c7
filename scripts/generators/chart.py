"""The chart's CRD templates and values.schema.json, from the models and from values.yaml."""

import copy
import json
from pathlib import Path
from typing import Any

import yaml

from loopkeeper_api.config import BUILT_IN_HARNESSES, Config
from loopkeeper_api.crd import definitions

Json = dict[str, Any]

CHART = "charts/loopkeeper"
_TYPES = {bool: "boolean", int: "integer", str: "string", list: "array", dict: "object"}
_STRINGS = {"items": {"type": "string"}}
_STRING_MAP = {"additionalProperties": {"type": "string"}}
_NAME = {"minLength": 1}

# What the defaults in values.yaml cannot say.
_VALUE_RULES: dict[str, Json] = {
    "image.registry": {"pattern": r"^([A-Za-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)*/?)?$"},
    "image.pullPolicy": {"enum": ["Always", "IfNotPresent", "Never"]},
    "image.pullSecrets": _STRINGS,
    "secrets.github": _NAME,
    "secrets.gitea": _NAME,
    "secrets.webhook": _NAME,
    "secrets.harness": _NAME,
    "storage.hostPath": {"pattern": "^/."},
    "logLevel": {"enum": ["debug", "info", "warning", "error"]},
    "operator.standby.leaseSeconds": {"minimum": 2},
    "receiver.replicas": {"minimum": 1},
    "receiver.service.type": {"enum": ["ClusterIP", "NodePort", "LoadBalancer"]},
    "receiver.service.port": {"minimum": 1, "maximum": 65535},
    "nodeAgent.maxUnavailable": {"type": ["string", "integer"], "pattern": "^[1-9][0-9]*%$", "minimum": 1},
    "sessionHost.seccompProfile": {
        "properties": {"type": {"enum": ["RuntimeDefault", "Localhost", "Unconfined"]}, "localhostProfile": _NAME}
    },
    "networkPolicy.blockedRanges": {"items": {"type": "string", "pattern": "^[0-9A-Fa-f.:]+/[0-9]{1,3}$"}},
    "monitoring.podMonitor.interval": {"pattern": "^([0-9]+(ms|s|m|h))+$"},
}
_RULES_BY_KEY: dict[str, Json] = {
    "resources": {"properties": {key: {} for key in ("requests", "limits", "claims")}, "additionalProperties": False},
    **dict.fromkeys(["nodeSelector", "annotations", "podAnnotations", "labels"], _STRING_MAP),
}


def files() -> dict[str, str]:
    defaults = yaml.safe_load((Path(__file__).parents[2] / CHART / "values.yaml").read_text(encoding="utf-8"))
    schema = _like(defaults, "")
    # Helm adds `global` when this chart is a dependency of another.
    schema["properties"] |= {"config": _config_schema(), "global": {"type": "object"}}
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", **schema}
    return {
        f"{CHART}/values.schema.json": json.dumps(schema, indent=2) + "\n",
        **{
            f"{CHART}/templates/crd-{crd['spec']['names']['plural']}.yaml": _template(crd)
            for crd in json.loads(json.dumps(definitions()))
        },
    }


def _template(crd: Json) -> str:
    """Helm never upgrades what is in a chart's crds/, so they are templates, and marked to outlive the release."""
    crd["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
    text = yaml.safe_dump(crd, sort_keys=False, width=110).replace("{{", '{{ "{{" }}')
    return (
        "{{- /* Generated from api/loopkeeper_api by `make generate`. */}}\n"
        f"{{{{- if .Values.crds.install }}}}\n{text}{{{{- end }}}}\n"
    )


def _like(default: object, path: str) -> Json:
    schema: Json = {"type": _TYPES[type(default)]}
    if isinstance(default, dict) and default and not path.endswith(".resources"):
        schema["properties"] = {key: _like(value, f"{path}.{key}".lstrip(".")) for key, value in default.items()}
        schema["additionalProperties"] = False
    return schema | _RULES_BY_KEY.get(path.rpartition(".")[2], {}) | _VALUE_RULES.get(path, {})


def _config_schema() -> Json:
    source = Config.model_json_schema()
    schema = _or_null(_inlined(source, source["$defs"]))
    _add_harness_rules(schema["properties"]["harnesses"])
    return schema


def _add_harness_rules(harnesses: Json) -> None:
    """What the model checks in code: an entry for a built-in harness is partial, and kind command needs a command."""
    ((name_pattern, own),) = harnesses.pop("patternProperties").items()
    partial = {key: value for key, value in copy.deepcopy(own).items() if key != "required"}
    own["if"] = {"properties": {"kind": {"const": "command"}}, "required": ["kind"]}
    own["then"] = {"properties": {"command": {"type": "array", "minItems": 1}}, "required": ["command"]}
    harnesses["propertyNames"] = {"pattern": name_pattern}
    harnesses["properties"] = dict.fromkeys(BUILT_IN_HARNESSES, _or_null(partial))
    harnesses["additionalProperties"] = own


def _inlined(node: Json, shared: Json) -> Json:
    """With no references and no unions, Helm's error is one line for each bad key."""
    node = dict(node)
    if options := node.pop("anyOf", None):
        node = options[0] | node
    if reference := node.pop("$ref", None):
        node = shared[reference.rpartition("/")[2]] | node
    for key in ("title", "default", "$defs", "ge"):
        node.pop(key, None)
    for key in ("items", "additionalProperties", "propertyNames"):
        if isinstance(node.get(key), dict):
            node[key] = _inlined(node[key], shared)
    if patterns := node.get("patternProperties"):
        node["patternProperties"] = {pattern: _inlined(value, shared) for pattern, value in patterns.items()}
        node["additionalProperties"] = False
    for key, value in (properties := dict(node.get("properties", {}))).items():
        inlined = _inlined(value, shared)
        properties[key] = inlined if key in node.get("required", []) else _or_null(inlined)
    return node | ({"properties": properties} if properties else {})


def _or_null(schema: Json) -> Json:
    """A key with nothing after it means the default."""
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    return schema | {"type": [*types, "null"]} | ({"enum": [*schema["enum"], None]} if "enum" in schema else {})
