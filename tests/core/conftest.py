import pytest

from tests.support import echo


@pytest.fixture
def item(rig, repo):
    """Item 15 of a fresh repository, not yet applied, with the echo program as the default harness."""
    rig.configure(echo.config())
    return echo.Echo(rig, f"github:{repo}#15")
