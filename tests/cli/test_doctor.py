"""`kubectl loop doctor`."""

import json

from tests.support import echo
from tests.support.waiting import until


def findings(rig, code):
    done = rig.loop("doctor", "-o", "json", check=False)
    assert done.returncode == code, done
    return {finding["check"]: finding for finding in json.loads(done.stdout)}


def test_a_sound_installation_passes(rig, repo):
    rig.github.repo(repo)
    rig.configure(echo.config(github={"repositories": [repo], "authorizedUsers": ["octocat"]}))
    found = until(lambda: (f := findings(rig, 0)) and f"GitHub, {repo}" in f and f, "the operator's word on GitHub")
    for check in ("cluster", "CRDs", "permissions", "config", "operator", "node local", "GitHub, credentials"):
        assert found[check]["result"] == "ok"
    assert found["node local, tmux"]["detail"] == "3.6a"
    assert found["node local, ttyd"]["result"] == found[f"GitHub, {repo}"]["result"] == "ok"


def test_each_fault_comes_with_its_fix(rig):
    harnesses = {"mine": {"kind": "command", "command": ["not-installed"]}, "claude": {"command": ["sh"]}}
    rig.configure({"defaultHarness": "mine", "harnesses": harnesses})
    labels, annotations = {"loopkeeper.dev/component": "node-agent"}, {"loopkeeper.dev/node": "far"}
    spec = {"holderIdentity": "agent-x", "renewTime": "2020-01-01T00:00:00.000000Z", "leaseDurationSeconds": 40}
    metadata = {"name": "far", "labels": labels, "annotations": annotations}
    rig.api.create("leases", {"metadata": metadata, "spec": spec})

    found = findings(rig, 1)
    assert found["node local, harness mine"]["result"] == found["node far"]["result"] == "failed"
    assert "loopkeeper local up" in found["node local, harness mine"]["fix"]
    assert found["node local, harness claude"]["result"] == "warning"
    assert "export ANTHROPIC_API_KEY" in found["node local, harness claude"]["fix"]
    assert "kubectl describe pod agent-x" in found["node far"]["fix"]

    rig.config_file.write_text("idle: {suspendAfter: soon}\n")
    text = rig.loop("doctor", check=False).stdout
    assert "✘ config: the config is not valid: idle.suspendAfter: 'soon' is not a duration" in text
    assert f"    fix: correct it in {rig.config_file}" in text
