import json
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.programs import conda_bin

CHART = Path(__file__).parents[2] / "charts/loopkeeper"


class Chart:
    def __init__(self):
        self.helm = conda_bin("kubernetes-helm=4.2.0") / "helm"

    def template(self, values, *options, namespace="agents", path=CHART):
        """`values` is a dict, or the bytes of a values file."""
        given = values if isinstance(values, bytes) else json.dumps(values).encode()
        argv = [self.helm, "template", "loopkeeper", path, "-n", namespace, "--values", "-", *options]
        return subprocess.run(argv, input=given, capture_output=True)

    def render(self, values=None, *flags, **options):
        """The objects, by "Kind/name"."""
        done = self.template(values or {}, "--set", "image.registry=registry.example.com/team", *flags, **options)
        assert done.returncode == 0, done.stderr.decode()
        objects = filter(None, yaml.load_all(done.stdout, yaml.CSafeLoader))
        return {f"{found['kind']}/{found['metadata']['name']}": found for found in objects}

    def refusal(self, values):
        done = self.template(values, "--set", "image.control=a", "--set", "image.sessionHost=b")
        assert done.returncode, f"{values} was accepted"
        return done.stderr.decode()


@pytest.fixture(scope="session")
def chart():
    return Chart()
