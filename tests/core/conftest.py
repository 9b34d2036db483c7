import pytest

from tests.support import echo
from tests.support.person import attached_person


@pytest.fixture
def item(rig, repo):
    """Item 15 of a fresh repository, not yet applied, with the echo program as the default harness."""
    rig.configure(echo.config())
    return echo.Echo(rig, f"github:{repo}#15")


@pytest.fixture(params=["alone", pytest.param("attached", marks=pytest.mark.long)])
def alone_or_with_a_person(request, rig):
    if request.param == "alone":
        yield
    else:
        with attached_person(rig):
            yield
