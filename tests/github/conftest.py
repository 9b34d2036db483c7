import pytest

from tests.support import echo
from tests.support.fake_github import FakeGitHub
from tests.support.github_events import PING
from tests.support.github_flow import Flow
from tests.support.rig import SESSIONS
from tests.support.waiting import until


@pytest.fixture
def github(monkeypatch):
    """A fake GitHub with no cluster, and its token in this process."""
    with FakeGitHub() as fake:
        monkeypatch.setenv("LOOPKEEPER_GITHUB_TOKEN", fake.token)
        monkeypatch.delenv("LOOPKEEPER_GITHUB_APP_ID", raising=False)
        yield fake


@pytest.fixture
def item(rig, repo):
    """Item 15 of a fresh repository, not yet applied, with the echo program as the default harness."""
    rig.configure(echo.config())
    return echo.Echo(rig, f"github:{repo}#15")


@pytest.fixture
def flow(rig, repo):
    yield Flow(rig, repo)
    rig.api.delete(SESSIONS)  # before the config is put back, which would start those that wait for a node


@pytest.fixture
def own_secrets(rig):
    """Sets loopkeeper's own secrets, as a changed Secret would. None removes one."""
    before = {path.name.removeprefix("LOOPKEEPER_"): path.read_text() for path in rig.local.secrets.iterdir()}
    touched = {}

    def write(**values):
        touched.update(dict.fromkeys(values))
        rig.set_secrets(**values)

    yield write
    write(**touched | before)
    until(lambda: PING.send(rig.webhook_url, rig.webhook_secret).status == 200, "the receiver to read its secret")
