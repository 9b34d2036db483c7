"""Upgrades, and what they leave alone."""

import pytest

from tests.e2e import images
from tests.e2e.release import announcements, condition, until


def _containers(release, component=None):
    return {c["containerID"] for pod in release.pods(component) for c in pod["status"]["containerStatuses"]}


def _host_generation(release):
    return release.get("daemonset", "loopkeeper-session-host")["metadata"]["generation"]


@pytest.fixture
def sessions(cluster, release, repo):
    """One on each node."""
    started = [release.start(f"{repo}#{number}", nodeName=node) for number, node in enumerate(cluster.nodes, 1)]
    for session in started:
        session.wait("Running", announced=True)
    return started


@pytest.fixture
def restored(release):
    yield
    release.upgrade()


def test_a_config_change_applies_with_no_restart(release, restored, sessions, repo):
    containers, generation = _containers(release), _host_generation(release)
    session = release.start(f"{repo}#3", harness="greeter")
    assert condition({"status": session.wait("Failed")}, "Ready")["reason"] == "UnknownHarness"

    greeter = {"kind": "command", "messages": False, "command": ["sh", "-c", "echo 'grüß dich'; exec cat"]}
    release.upgrade({"config": {"harnesses": {"greeter": greeter}}})
    session.wait_screen("grüß dich")
    assert (_containers(release), _host_generation(release)) == (containers, generation)


def test_a_bad_value_is_refused_by_name_and_changes_nothing(release):
    version = release.get("configmap", "loopkeeper-config")["metadata"]["resourceVersion"]
    # The schema catches the first, and only loopkeeper's own parser the second.
    for section, key, value in [("idle", "suspendAfter", "soon"), ("github", "repositories", ["octo"])]:
        refused = release.upgrade({"config": {section: {key: value}}}, check=False)
        assert refused.returncode and key in refused.stdout + refused.stderr
    assert release.get("configmap", "loopkeeper-config")["metadata"]["resourceVersion"] == version


def test_a_new_control_image_changes_no_harness_even_if_its_tmux_differs(release, restored, sessions, github, repo):
    pids, hosts = [session.pid for session in sessions], _containers(release, "session-host")
    generation, old = _host_generation(release), _containers(release)

    release.upgrade({"image": {"control": images.OTHER_TMUX}, "nodeAgent": {"maxUnavailable": 2}})
    for session in sessions:
        status = session.wait_for(lambda s: "3.3a" in condition(s, "Ready")["message"], "to name the agent's tmux")
        assert "3.6a" in condition({"status": status}, "Ready")["message"]
    for session, pid in zip(sessions, pids, strict=True):
        assert release.on_host(session.status["nodeName"], f"ps -o comm= -p {pid}") == "bash\n"

    release.upgrade()
    release.wait_ready()
    for session in sessions:
        assert session.wait("Running")["observed"]["restarts"] == 0
    assert [session.pid for session in sessions] == pids
    assert _containers(release) & old == hosts
    assert _host_generation(release) == generation
    assert [len(announcements(github, repo, number)) for number in (1, 2)] == [1, 1]


def test_uninstalling_keeps_the_resources_and_the_data_and_installing_updates_the_crds(release, sessions):
    session, crd = sessions[0], "workitemsessions.loopkeeper.dev"
    assert session.shell("echo kept-$((6 * 7)) | tee note") == "kept-42"
    release.helm("uninstall", "loopkeeper")
    until(lambda: not release.pods(), "the pods to go")
    assert session.get()["spec"]["state"] == "running"

    # As an older chart would have left it.
    older = '[{"op": "remove", "path": "/spec/versions/0/additionalPrinterColumns"}]'
    release.kubectl("patch", "crd", crd, "--type", "json", "-p", older, "--field-manager", "helm")
    release.upgrade()
    assert "additionalPrinterColumns" in release.get("crd", crd)["spec"]["versions"][0]
    release.wait_ready()
    session.wait_prompt_after("kept-42")
    assert session.shell("cat note") == "kept-42"
