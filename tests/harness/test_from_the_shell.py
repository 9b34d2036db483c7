"""The way back through `kubectl loop`, and a profile's limit, with the real Claude Code."""

import pytest

from tests.support.fake_model import Hold, Run, Say
from tests.support.harness_setup import Coder

pytestmark = pytest.mark.long


@pytest.fixture
def kind():
    return "claude"


def test_a_reply_an_answer_an_interrupt_and_a_fresh_start(rig, coder, model):
    model.on("explain it", Say("Because of \x1b]0;x\x07the timeout.\nThat is all."))
    model.on("build it", Run("mkdir made && chmod 700 made"), Say("Built."))
    model.on("think hard", slow := Hold())
    coder.start()
    reply = rig.loop("send", coder.ref, "explain it", "--reply").stdout
    assert reply.endswith("the timeout.\nThat is all.\n") and reply.replace("\n", "").isprintable()

    stopped = rig.loop("send", coder.ref, "build it", "--reply", check=False)
    assert stopped.returncode == 1 and "has no reply: Asks" in stopped.stderr, stopped
    assert "mkdir made" in rig.loop("describe", coder.ref).stdout
    assert "is answered" in rig.loop("answer", coder.ref, "allow").stdout
    coder.wait(lambda: "> Built." in rig.loop("describe", coder.ref).stdout, "the last words")
    assert (coder.dir / "workspace/made").is_dir()

    coder.send("think hard")
    coder.wait(lambda: slow.reached.is_set() and coder.status["stage"] == "Working", "the turn")
    assert "has ended" in rig.loop("interrupt", coder.ref).stdout
    coder.wait(lambda: coder.status["stageReason"] == "Interrupted", "the stage")
    slow.release()

    before = coder.conversation
    rig.loop("restart", coder.ref, "--fresh")
    assert coder.conversation != before


def test_two_sessions_take_turns_in_a_profiles_one_slot(rig, coder, model, repo):
    coder.configure({"profiles": {"small": {"repositories": [repo], "maxSessions": 1}}})
    coder.start(prompt="the first task")
    other = Coder(rig, model, "claude", f"github:{repo}#16").start(prompt="the second task")
    assert coder.status["phase"] == "Suspended"
    coder.tell("one more thing")
    assert coder.messages == ["the first task", "one more thing"]
    assert other.status["phase"] == "Suspended" and "yieldSlot" not in coder.status
