import pytest

from tests.support import echo


@pytest.fixture
def item(rig, repo):
    """Item 15 of a fresh repository, not yet applied, with the echo program as the default harness."""
    rig.configure(echo.config())
    return echo.Echo(rig, f"{repo}#15")


@pytest.fixture
def refused(rig):
    """Runs a command that must fail with one line, and gives that line."""

    def run(*args, code=1, input=None):
        done = rig.loop(*args, input=input, check=False)
        errors = [line for line in done.stderr.splitlines() if not line.startswith("Not yet: ")]
        assert (done.returncode, done.stdout, len(errors)) == (code, "", 1), done
        assert errors[0].startswith("error: ")
        return errors[0]

    return run
