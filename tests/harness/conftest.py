import contextlib
import re

import pytest

from tests.support.fake_model import FakeModel
from tests.support.git_server import GitServer
from tests.support.harness_setup import CODEX_TIP, PACKAGES, Coder
from tests.support.phone import Phone
from tests.support.terminal import Terminal

_MAIN_STORIES = {"codex": "test_(phone|delivery|codex_bridge).py", "opencode": "test_from_a_label|test_text_stays_text"}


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


@pytest.fixture
def phone(coder, repo, tmp_path):
    """The same item as an issue, whose repository has a README."""
    with GitServer(tmp_path) as server:
        server.create(repo)
        phone = Phone(coder, repo, server)
        phone.configure()
        yield phone
        print(phone.thread)  # for `pytest -s`, and for a failure


@pytest.fixture(params=["alone", pytest.param("attached", marks=pytest.mark.long)])
def attach(request, coder):
    """Call it once the session is applied. In the second variant a real tmux client then attaches, and stays."""
    with contextlib.ExitStack() as stack:

        def attach():
            if request.param == "attached":
                coder.wait(lambda: coder.status.get("tmuxSession") in coder.rig.tmux_sessions(), "a terminal")
                stack.enter_context(Terminal(["tmux", "attach", "-t", coder.tmux], coder.rig.env))
                coder.wait(lambda: coder.rig.tmux("list-clients", "-t", f"={coder.tmux}").stdout, "the client")

        yield attach


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` has the Codex and OpenCode variants of the main stories only, since they start slowly."""
    for item in items:
        kind = re.search(r"\[(codex|opencode)", item.name)
        if item.path.parent.name == "harness" and kind and not re.search(_MAIN_STORIES[kind[1]], item.nodeid):
            item.add_marker(pytest.mark.long)
