import pytest

from tests.support.fake_model import FakeModel
from tests.support.git_server import GitServer
from tests.support.harness_setup import PACKAGES
from tests.support.sandboxed import Shells


@pytest.fixture
def server(rig, repo, tmp_path):
    """The forge's git, with `repo`. The sessions' token is good for all of its repositories."""
    with GitServer(tmp_path / "remote") as server:
        server.create(repo)
        rig.set_credentials(GH_TOKEN=server.token)
        yield server


@pytest.fixture
def shells(rig, repo):
    return Shells(rig, repo)


@pytest.fixture
def model():
    with FakeModel() as model:
        yield model


@pytest.fixture(params=[pytest.param(kind, marks=[pytest.mark.long] * (kind == "opencode")) for kind in PACKAGES])
def kind(request):
    return request.param
