import os

import pytest

from loopkeeper_cli.local.downloads import GIT_LFS
from tests.support.git_server import GitServer
from tests.support.programs import GH, conda_bin
from tests.support.session_host import SessionHost
from tests.support.work_item import WorkItemOnHost


@pytest.fixture(scope="session")
def shared_host(tmp_path_factory):
    path = os.pathsep.join([str(conda_bin(*GIT_LFS)), str(conda_bin(GH)), "/usr/local/bin", "/usr/bin", "/bin"])
    with SessionHost(tmp_path_factory.mktemp("host"), {"PATH": path, "INHERITED": "from the host"}) as host:
        yield host


@pytest.fixture
def host(shared_host):
    yield shared_host
    for path in shared_host.credentials.iterdir():
        path.unlink()


@pytest.fixture
def server(host, tmp_path):
    with GitServer(tmp_path / "remote") as server:
        (host.credentials / "GH_TOKEN").write_text(server.token)
        yield server


@pytest.fixture
def item(host, server, repo):
    """`item(15, profile={...})` is an item of a new repository, whose default branch has a README."""
    server.create(repo)
    made = []

    def make(number=1, repository=repo, **settings):
        made.append(WorkItemOnHost(host, server, f"{repository}#{number}", **settings))
        return made[-1]

    yield make
    for each in made:
        host.wait(each.workspace.cancel())
