"""crds/, from the models."""

import json

import yaml

from loopkeeper_api.crd import definitions

HEADER = "# Generated from api/loopkeeper_api by `make generate`.\n"


def files() -> dict[str, str]:
    # Through JSON, so that enums become plain strings and shared values get no YAML anchors.
    return {
        f"crds/{crd['spec']['names']['plural']}.yaml": HEADER + yaml.safe_dump(crd, sort_keys=False, width=110)
        for crd in json.loads(json.dumps(definitions()))
    }
