"""Nodes that are cordoned, die, are cut off and come back.

Two releases share the nodes here: one with node-local directories, and one with a shared volume.
"""

import pytest

from tests.e2e.release import Release, condition, until
from tests.support.fake_model import Hold


@pytest.fixture(scope="module")
def installed_shared(cluster, installed):
    values = {"crds": {"install": False}, "storage": {"existingClaim": "sessions"}, "receiver": {"enabled": False}}
    release = Release(cluster.env, "shared", installed.values | values)
    release.create_namespace()
    size, both = {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    for kind, spec in {
        "PersistentVolume": {"capacity": size, "hostPath": {"path": str(cluster.shared_path)}},
        "PersistentVolumeClaim": {"resources": {"requests": size}, "volumeName": "sessions"},
    }.items():
        release.apply({"apiVersion": "v1", "kind": kind, "metadata": {"name": "sessions"}, "spec": spec | both})
    release.set_secret("loopkeeper-harness", **installed.credentials)
    release.upgrade({"config": {"harnesses": {"talker": TALKER}, "workspace": {"checkout": False}}})
    yield release
    release.helm("uninstall", "loopkeeper")


@pytest.fixture
def shared(installed_shared):
    installed_shared.wait_ready()
    yield installed_shared
    installed_shared.kubectl("delete", "wis", "--all")


TALKER = {
    "kind": "command",
    "messages": False,
    "command": ["sh", "-c", "echo started {conversationId} | tee first-start; exec bash"],
    "resumeCommand": ["sh", "-c", "echo resumed {conversationId}; exec bash"],
}


def _has_tmux_session(session, node):
    listed = session.release.on_host(node, "tmux list-sessions -F '#{session_name}'", check=False)
    return session.tmux_name in listed.split()


def _conversation(session):
    return session.shell("cat first-start").removeprefix("started ")


def _wait_returned(release, node):
    def ready():
        lease = release.get("lease", f"loopkeeper-{node}")
        pods = [pod["metadata"]["name"] for pod in release.pods("node-agent", node)]
        return lease["spec"]["holderIdentity"] in pods and release.on_host(node, "tmux list-sessions", check=False)

    until(ready, f"{node} to be back", 240)
    release.wait_ready()


def test_two_releases_on_one_node_never_meet(cluster, release, shared, repo):
    node = cluster.nodes[0]
    one, other = (each.start(f"{repo}#1", nodeName=node) for each in (release, shared))
    one.shell("touch only-here")
    assert other.shell("ls only-here 2>/dev/null || echo absent") == "absent"
    assert "only-here" not in other.screen.replace("ls only-here", "")

    def protected_by():
        annotations = release.get("node", node)["metadata"]["annotations"]
        return annotations.get("loopkeeper.dev/protected-by"), annotations.get("karpenter.sh/do-not-disrupt")

    until(lambda: protected_by() == ("agents shared", "true"), "both releases to protect the node")
    pid = other.pid
    one.patch(state="killed")
    one.wait("Killed")
    assert other.pid == pid
    until(lambda: protected_by() == ("shared", "true"), "one release to protect the node")


def test_a_drain_is_reported_and_moves_only_what_is_idle_and_on_a_shared_volume(cluster, release, shared, model, repo):
    first, second = cluster.nodes
    prompt, turn = f"Take your time in {repo}", Hold()
    model.on(prompt, turn)
    local, talker = release.start_on(second, f"{repo}#1"), shared.start_on(second, f"{repo}#1", harness="talker")
    claude = shared.start_on(second, f"{repo}#2", harness="claude", prompt=prompt)
    claude.wait_heard(model, prompt)
    pids, conversation = {session: session.pid for session in (local, talker, claude)}, _conversation(talker)

    release.kubectl("drain", second, "--ignore-daemonsets", "--delete-emptydir-data")
    try:
        for session, reason in ((local, "Staying"), (talker, "Moving"), (claude, "Moving")):
            session.wait_for(lambda s, reason=reason: condition(s, "NodeDraining").get("reason") == reason, reason)
        assert {release.start(f"{repo}#{n}").wait("Running")["nodeName"] for n in (2, 3)} == {first}
        assert {session: session.pid for session in pids} == pids

        turn.release()
        claude.wait("Running", nodeName=first)
        claude.send(f"Go on in {repo}")
        assert claude.wait_heard(model, f"Go on in {repo}").heard.count(prompt) == 1

        # It does not say when it is idle, so it takes a person to choose the moment.
        assert talker.pid == pids[talker]
        shared.loop("restart", talker.ref)
        talker.wait("Running", nodeName=first)
        talker.wait_screen(f"resumed {conversation}")
        assert _conversation(talker) == conversation
        assert not _has_tmux_session(talker, second) and not _has_tmux_session(claude, second)
    finally:
        release.kubectl("uncordon", second)
    local.wait_for(lambda s: not condition(s, "NodeDraining"), "to forget the drain")
    assert local.pid == pids[local]


@pytest.mark.parametrize("fault", ["cut_link", "power_off"])
def test_a_silent_nodes_sessions_move_only_once_it_is_deleted(cluster, release, shared, github, repo, fault):
    first, second = cluster.nodes
    local, portable = release.start_on(second, f"{repo}#1"), shared.start_on(second, f"{repo}#1", harness="talker")
    local.wait("Running", announced=True)
    conversation = _conversation(portable)

    getattr(cluster, fault)(second)
    try:
        for session in (local, portable):
            assert "agentPod" not in session.wait("Unknown", nodeName=second)
        # By the time a newer session runs, a move that was wrongly begun would show.
        for session in (local, portable):
            session.release.start(f"{repo}#2").wait("Running", nodeName=first)
            assert (session.status["phase"], session.status["nodeName"]) == ("Unknown", second)
            assert not _has_tmux_session(session, first)

        release.kubectl("delete", "node", second)
        for session in (local, portable):
            session.wait("Running", nodeName=first)
            until(lambda session=session: session.events("session.moved"), "the event")
        portable.wait_screen(f"resumed {conversation}")
        pids = [local.pid, portable.pid]
    finally:
        if fault == "cut_link":
            cluster.restore_link(second)
            cluster.restart_kubelet(second)  # a kubelet registers its node only when it starts
        else:
            cluster.power_on(second)

    for session in (local, portable):
        _wait_returned(session.release, second)
        # Once this runs, the agent that came back has seen all that is placed on it.
        session.release.start(f"{repo}#3", nodeName=second).wait("Running")
        until(lambda session=session: not _has_tmux_session(session, second), "the node to clear what has moved")
    assert [local.pid, portable.pid] == pids
    assert _conversation(portable) == conversation
    assert len(github.comments(repo, 1)) == 1
