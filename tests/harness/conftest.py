import pytest

from tests.support.fake_model import FakeModel
from tests.support.harness_setup import CODEX_TIP, PACKAGES, Coder


@pytest.fixture
def model(kind):
    with FakeModel() as model:
        yield model
        assert set(model.strays) <= ({CODEX_TIP} if kind == "codex" else set())


@pytest.fixture(params=PACKAGES)
def kind(request):
    return request.param


@pytest.fixture
def coder(rig, model, kind, repo):
    """Item 15 of a fresh repository, not yet applied, for each of the real programs."""
    coder = Coder(rig, model, kind, f"github:{repo}#15")
    coder.configure()
    return coder
