import pytest

from tests.support.gitea import Gitea
from tests.support.gitea_repo import GiteaRepo


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    """On a port of its own, and under a sub-path."""
    with Gitea(tmp_path_factory.mktemp("gitea"), "/git") as server:
        yield server


@pytest.fixture
def repository(gitea, repo):
    return GiteaRepo(gitea, repo)
