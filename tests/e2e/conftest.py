"""One cluster and one release for the whole suite. A test leaves both healthy."""

import pytest

from tests.e2e.cluster import running_cluster
from tests.e2e.release import Release, until
from tests.support.fake_github import FakeGitHub
from tests.support.fake_model import FakeModel
from tests.support.git_server import GitServer
from tests.support.github_events import USER
from tests.support.harness_setup import model_credentials
from tests.support.rig import merged

WEBHOOK_SECRET = "the-webhook-secret-of-the-e2e-tests"
SANDBOXES = {
    "isolation": "sandbox",
    "sandbox": {"resources": {"requests": {"cpu": "10m", "memory": "64Mi"}}},
    # The coding agents have the chart's defaults. Unlike `shell`, `bash` gets a checkout.
    "harnesses": {"claude": {"args": []}, "codex": {"args": []}, "bash": {"kind": "command", "command": ["bash"]}},
}


def pytest_collection_modifyitems(items):
    for item in items:
        if "cluster" in item.fixturenames:  # the first one waits for the images and the cluster
            item.add_marker(pytest.mark.timeout(1800))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("home")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def github(cluster):
    with FakeGitHub(cluster.host_address) as github:
        github.repo("octo/repo")  # or the operator reports that its token reaches none
        yield github


@pytest.fixture(scope="session")
def model(cluster):
    with FakeModel(cluster.host_address) as model:
        yield model


@pytest.fixture(scope="session")
def git_server(cluster, tmp_path_factory):
    with GitServer(tmp_path_factory.mktemp("git"), cluster.host_address) as server:
        yield server


@pytest.fixture(scope="session")
def installed(cluster, github, model, git_server):
    # The tests take the second node down, and should not have to wait for the operator to leave it.
    stable = {"nodeSelector": {"kubernetes.io/hostname": cluster.nodes[0]}}
    config = {
        "harnesses": {
            "claude": {"args": ["--allowedTools", "Bash"]},
            "codex": {"args": ["--sandbox", "danger-full-access"]},
        },
        "nodeSilentAfter": "12s",
        "webTerminal": {"enabled": True},
        "github": {"apiUrl": github.url, "repositories": ["octo/*"], "authorizedUsers": [USER], "pollInterval": "1h"},
        **git_server.config,
    }
    values = {"config": config, "operator": stable, "receiver": {"enabled": True, "replicas": 1, **stable}}
    release = Release(cluster.env, "agents", values)
    release.webhook_secret = WEBHOOK_SECRET
    release.create_namespace()
    release.set_secret("loopkeeper-github", token=github.token)
    release.set_secret("loopkeeper-webhook", secret=WEBHOOK_SECRET)
    release.credentials = model_credentials(model) | {"GH_TOKEN": git_server.token}
    release.set_secret("loopkeeper-harness", **release.credentials)
    release.notes = release.upgrade().stdout
    return release


@pytest.fixture
def release(installed):
    installed.wait_ready()
    yield installed
    installed.kubectl("delete", "wis,smsg", "--all")


@pytest.fixture
def isolate(release):
    """A function that switches the release to sandboxes, with more config. No pod may outlast the test's sessions."""

    def switch(**config):
        release.configure(merged(SANDBOXES, config))

    yield switch
    release.kubectl("delete", "wis,smsg", "--all")
    try:
        until(lambda: not release.pods("sandbox"), release.diagnosis)
    finally:
        release.configure({})


@pytest.fixture
def deliver(release):
    with release.forwarded("service/loopkeeper-receiver", 80) as address:

        def deliver(webhook):
            reply = webhook.send(f"{address}/webhook", release.webhook_secret)
            assert reply.status < 300, reply.text

        yield deliver


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed:
        for release in filter(None, map(item.funcargs.get, ("installed", "installed_shared"))):
            report.sections.append((f"namespace {release.namespace}", release.diagnosis()))
    return report
