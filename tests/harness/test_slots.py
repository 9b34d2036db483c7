"""Capacity is for work."""

import pytest

from tests.support.fake_model import Run
from tests.support.harness_setup import Coder, use_model
from tests.support.terminal import Terminal
from tests.support.waiting import until


@pytest.mark.long
def test_idle_session_gives_up_its_slot_unless_it_is_watched_or_asks(rig, model, repo):
    use_model(rig, model, {"maxSessionsPerNode": 2})
    first, second, third, fourth = (Coder(rig, model, "claude", f"github:{repo}#{n}") for n in range(1, 5))

    def phases(*expected):
        sessions = (first, second, third, fourth)[: len(expected)]
        until(lambda: [s.status["phase"] for s in sessions] == list(expected), lambda: [s.status for s in sessions])

    first.start(prompt="the first task")
    second.start(prompt="the second task")
    third.start(prompt="the third task")
    phases("Suspended", "Running", "Running")

    with Terminal(["tmux", "attach", "-r", "-t", second.tmux], rig.env) as watcher:
        watcher.wait_for("read-only")
        second.wait(lambda: "idleSince" not in second.observed, "the watcher to count")
        model.on("make a file", Run("touch made"))
        first.send("make a file")
        first.wait(lambda: "question" in first.observed, "the question")
        assert first.messages == ["the first task", "make a file"]
        phases("Running", "Running", "Suspended")

        fourth.apply(prompt="the fourth task")
        fourth.wait(
            lambda: fourth.status.get("stage") == "Queued" and "maxSessionsPerNode" in fourth.status["note"], "it"
        )
        phases("Running", "Running", "Suspended")
    fourth.wait_heard("the fourth task")
    phases("Running", "Suspended", "Suspended", "Running")
    assert [len(s.events("session.suspended")) for s in (first, third, fourth)] == [1, 1, 0]
