"""What each part holds, and what its token may do."""

import base64
import json
import ssl
from contextlib import closing
from http.client import HTTPSConnection
from pathlib import Path

import pytest

from tests.e2e.release import until
from tests.support.harness_setup import DUMMY_KEY

# Every file on a volume, and the environment of every process.
_EVERYTHING = """
cat /proc/[0-9]*/environ | tr '\\0' '\\n'
find /etc/loopkeeper /run/ /var/run/ /tmp -type f -print -exec cat {} +
"""
_JWT = "eyJhbGciOi"


def test_only_the_parts_that_need_a_secret_have_it(release, github, repo):
    session = release.start(f"{repo}#1")
    status = session.wait("Running", announced=True)
    secrets = {"token": _JWT, "github": github.token, "webhook": release.webhook_secret, "model": DUMMY_KEY}

    def held(pod, container):
        found = release.exec(pod, "sh", "-c", _EVERYTHING, container=container, check=False).stdout
        assert "PATH=" in found
        return {name for name, value in secrets.items() if value in found}

    assert held(release.pod("session-host", status["nodeName"]), "host") == {"model"}
    assert held(status["agentPod"], None) == set()
    assert held(status["agentPod"], "agent") == {"token"}
    assert held(release.pod("receiver"), "receiver") == {"token", "webhook"}
    assert held(release.pod("operator"), "operator") == {"token", "github"}
    assert session.shell("env | sort | grep -E -o '^(KUBE|LOOPKEEPER)\\w*'") == "LOOPKEEPER_MARK\nLOOPKEEPER_WORK_ITEM"
    assert session.shell("id -u; stat -c %a /tmp").split() == ["1000", "1777"]
    assert "tmux" not in release.exec(status["agentPod"], "sh", "-c", "cat /proc/[0-9]*/comm", container="agent").stdout


def test_the_terminal_container_never_starts_a_tmux_server(cluster, release):
    pod = release.pod("node-agent", cluster.nodes[0])
    release.exec(pod, "tmux", "-L", "other", "new-session", "-d", check=False)
    assert "tmux" not in release.exec(pod, "sh", "-c", "cat /proc/[0-9]*/comm").stdout


_PATHS = {
    "wis": "/apis/loopkeeper.dev/v1alpha1/namespaces/{}/workitemsessions",
    "smsg": "/apis/loopkeeper.dev/v1alpha1/namespaces/{}/sessionmessages",
    "lease": "/apis/coordination.k8s.io/v1/namespaces/{}/leases",
    "node": "/api/v1/nodes",
}


def _try_patch(actor, kind, name, patch, query="?dryRun=All"):
    """The API server's refusal, or an empty text. Not through kubectl, which would need the right to read first."""
    config = json.loads(Path(actor.env["KUBECONFIG"]).read_text())
    server, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    tls = ssl.create_default_context(cadata=base64.b64decode(server["certificate-authority-data"]).decode())
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"}
    with closing(HTTPSConnection(server["server"].removeprefix("https://"), context=tls, timeout=60)) as api:
        api.request("PATCH", f"{_PATHS[kind].format(actor.namespace)}/{name}{query}", json.dumps(patch), headers)
        reply = api.getresponse()
        return "" if reply.status == 200 else json.load(reply)["message"]


@pytest.fixture
def agent(cluster, release, tmp_path):
    return release.acting_as("loopkeeper-node-agent", tmp_path, release.pod("node-agent", cluster.nodes[0]))


def test_an_agent_writes_only_the_observations_of_its_own_node(cluster, release, agent, repo, tmp_path):
    own, other = (release.start(f"{repo}#{n}", nodeName=node) for n, node in enumerate(cluster.nodes, 1))
    for session, node in zip((own, other), cluster.nodes, strict=True):
        session.wait("Running")
        message = {"metadata": {"name": session.name}, "spec": {"session": session.name, "text": "hello"}}
        release.apply({"apiVersion": "loopkeeper.dev/v1alpha1", "kind": "SessionMessage", **message})
        until(lambda name=session.name: release.get("smsg", name)["status"].get("phase") == "Failed", "its refusal")
        placed = json.dumps({"status": {"nodeName": node}})
        release.kubectl("patch", "smsg", session.name, "--subresource", "status", "--type", "merge", "-p", placed)

    def status(kind, session, actor=agent, **fields):
        return _try_patch(actor, kind, f"{session.name}/status", {"status": fields})

    for kind, observed in (("wis", {"restarts": 9}), ("smsg", {"phase": "Delivered"})):
        assert status(kind, own, observed=observed) == ""
        assert "placed on its own node" in status(kind, other, observed=observed)
        assert "placed on its own node" in status(kind, other, nodeName=cluster.nodes[0])
        assert "only status.observed" in status(kind, own, phase="Pending")
        assert "only status.observed" in status(kind, own, nodeName=None)
        assert "cannot patch" in _try_patch(agent, kind, own.name, {"metadata": {"labels": {"a": "b"}}})
    assert "only status.observed" in status("wis", own, moving=True)
    assert "cannot patch" in _try_patch(agent, "wis", own.name, {"spec": {"state": "killed"}})
    unbound = release.acting_as("loopkeeper-node-agent", tmp_path)
    assert "placed on its own node" in status("wis", own, unbound, observed={"restarts": 9})

    assert _try_patch(agent, "wis", f"{own.name}/status", {"spec": {"state": "killed"}}, query="") == ""
    assert own.get()["spec"]["state"] == "running"


def test_an_agent_writes_only_its_own_lease(cluster, agent):
    own, other = (f"loopkeeper-{node}" for node in cluster.nodes)

    def annotate(lease, key, value):
        return _try_patch(agent, "lease", lease, {"metadata": {"annotations": {f"loopkeeper.dev/{key}": value}}})

    assert annotate(own, "ready", "false") == ""
    assert "only its own Lease" in annotate(other, "ready", "false")
    assert "its own node and pod" in annotate(own, "node", cluster.nodes[1])
    assert "its own node and pod" in annotate(own, "local-dir", "/tmp")
    assert "its own node and pod" in _try_patch(agent, "lease", own, {"spec": {"holderIdentity": "another-pod"}})
    lease = json.dumps({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "loopkeeper-x"}})
    assert "only its own Lease" in agent.kubectl("create", "-f", "-", input=lease, check=False).stderr


def test_the_operator_changes_nothing_on_a_node_but_its_annotations(cluster, release, tmp_path):
    operator, node = release.acting_as("loopkeeper-operator", tmp_path), cluster.nodes[0]
    assert (
        _try_patch(operator, "node", node, {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}) == ""
    )
    for patch in (
        {"spec": {"unschedulable": True}},
        {"metadata": {"labels": {"pool": "other"}}},
        {"metadata": {"annotations": {"other": "value"}}},
        {"metadata": {"annotations": {"node.alpha.kubernetes.io/ttl": None}}},
        {"metadata": {"finalizers": ["example.com/hold"]}},
    ):
        assert "only the annotations" in _try_patch(operator, "node", node, patch), patch


def test_a_viewer_lists_and_an_attacher_also_steers(release, repo, tmp_path):
    people = {}
    for role in ("viewer", "attacher"):
        release.kubectl("create", "serviceaccount", role)
        account = f"--serviceaccount={release.namespace}:{role}"
        release.kubectl("create", "rolebinding", role, f"--role=loopkeeper-{role}", account)
        people[role] = release.acting_as(role, tmp_path)
    viewer, attacher = people.values()

    session = attacher.start(f"{repo}#1")
    assert session.shell("echo $((6 * 7))") == "42"
    assert "42" in attacher.loop("logs", session.ref).stdout
    assert f"{repo}#1" in viewer.loop("list").stdout
    assert "Forbidden" in viewer.exec(session.status["agentPod"], "true", check=False).stderr
    assert viewer.loop("close", session.ref, check=False).returncode == 1
    assert "Forbidden" in attacher.kubectl("get", "secrets", check=False).stderr
    attacher.loop("close", session.ref)
    session.wait("Retained")
