import contextlib
import uuid

import pytest

from tests.support.gateway import Inside
from tests.support.session_host import SessionHost


@pytest.fixture(scope="session")
def gateway_host(tmp_path_factory):
    with SessionHost(tmp_path_factory.mktemp("gateway")) as host:
        yield host


@pytest.fixture
def credentials(gateway_host):
    """A function that sets harness credentials, for this test only."""

    def put(**values):
        for name, value in values.items():
            (gateway_host.credentials / name).write_text(value)

    yield put
    for file in gateway_host.credentials.iterdir():
        file.unlink()


@pytest.fixture
def session(gateway_host):
    """A function that opens a new session's socket with a policy."""
    with contextlib.ExitStack() as stack:
        yield lambda **policy: stack.enter_context(Inside(gateway_host, uuid.uuid4().hex[:8], **policy))
