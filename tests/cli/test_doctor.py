"""`kubectl loop doctor`."""

import json

from tests.support import echo
from tests.support.waiting import until


def findings(rig, code, *args):
    done = rig.loop("doctor", *args, "-o", "json", check=False)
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


def test_it_judges_harnesses_and_announcements_and_says_which_profile_an_item_gets(rig, repo):
    def claude(version):
        helper = ["--settings", '{"apiKeyHelper": "/bin/key"}']
        return {"kind": "claude", "command": ["sh", "-c", f"echo {version}"], "args": helper}

    profiles = {"mine": {"repositories": [repo], "harness": "old", "budget": 5}, "all": {"repositories": ["octo/*"]}}
    rig.configure(echo.config(harnesses={"old": claude("2.0.9"), "new": claude("99.0.0")}, profiles=profiles))
    rig.github.fail(403, "POST", f"/repos/{repo}/issues/1/comments", times=10)
    echo.Echo(rig, f"{repo}#1").start(profile="all").wait_reason("Refused", "Announced")

    found = findings(rig, 1, f"{repo}#2")
    assert found["node local, harness new"]["result"] == "ok"
    assert found["node local, harness old"]["result"] == "failed"
    assert "version 2.0.9, and loopkeeper needs" in found["node local, harness old"]["detail"]
    assert f"{repo}#1 is not announced" in found["announcements"]["detail"]
    why = f"mine: its pattern {repo} matches {repo}, and is more specific than octo/* of all"
    assert found[f"github:{repo}#2, profile"]["detail"] == why
    assert "harness old" in found[f"github:{repo}#2, settings"]["detail"]
