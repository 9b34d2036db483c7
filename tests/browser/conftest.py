import json

import pytest

from loopkeeper_api import labels
from tests.support import simulated_agent
from tests.support.browser import chromium
from tests.support.rig import SESSIONS
from tests.support.waiting import until


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def play(rig):
    """Puts a session on a node whose agent the test plays, and waits for the stage that this report leads to."""
    rig.configure(simulated_agent.CONFIG)
    simulated_agent.add_node(rig)

    def play(ref, stage, title=None, pull=None, **observed):
        name = rig.apply(ref)
        about = {labels.TITLE: title, labels.PULL_REQUEST: pull and json.dumps(pull)}
        rig.api.patch(SESSIONS, name, {"metadata": {"annotations": {k: v for k, v in about.items() if v}}})
        until(lambda: rig.session(name)["status"].get("nodeName"), "its node")
        observed |= {"nodeName": simulated_agent.NAME, "claim": 1, "generation": 1, "pane": "Live"}
        rig.api.patch(SESSIONS, name, [{"op": "add", "path": "/status/observed", "value": observed}], "status")
        until(lambda: rig.session(name)["status"]["stage"] == stage, lambda: f"{stage}: {rig.session(name)}")
        return name

    return play
