"""`runner: process`."""

from tests.support.echo import wait_message
from tests.support.fake_model import Hold, Refuse, Run, Say
from tests.support.harness_setup import UNATTENDED


def test_runs_share_one_conversation_and_outlive_the_agent(rig, model, coder):
    coder.configure(**UNATTENDED[coder.kind])
    model.on("build it", step := Hold(then=Run("touch made")), Say("it is built"))
    coder.apply(runner="process", prompt="build it")
    names = [coder.send(text) for text in ("/clear", "--help")]
    coder.wait(step.reached.is_set, "the first run")
    rig.kill("node-agent")
    step.release()
    for name in names:
        wait_message(rig, name, phase="Delivered", exitCode=0)
    assert coder.messages == ["build it", "/clear", "--help"]
    assert (coder.dir / "workspace/made").exists()
    assert "it is built" in coder.transcript
    assert rig.tmux_sessions() == []


def test_failed_run_fails_its_message_and_holds_up_no_other(rig, model, coder):
    model.on("refuse this", Refuse())
    model.on("the sequel", Say("Done."))
    coder.apply(runner="process")
    refused, following = coder.send("refuse this"), coder.send("the sequel")
    wait_message(rig, refused, phase="Failed", reason="RunFailed", exitCode=1)
    wait_message(rig, following, phase="Delivered", exitCode=0)
    assert coder.messages == ["refuse this", "the sequel"]
    assert "the model refuses" in coder.transcript


def test_run_that_is_killed_is_not_repeated_and_a_lost_transcript_is_reported(rig, model, coder):
    model.on("think hard", turn := Hold())
    name = coder.apply(runner="process", prompt="the prompt").send("think hard")
    coder.wait(lambda: turn.reached.is_set() and coder.has_recorded("think hard"), "the second run")
    rig.kubectl("annotate", "wis", coder.name, "loopkeeper.dev/restartedAt=now")
    assert "exitCode" not in wait_message(rig, name, phase="Delivered")
    turn.release()
    wait_message(rig, coder.send("the sequel"), phase="Delivered", exitCode=0)
    assert coder.messages == ["the prompt", "think hard", "the sequel"]

    coder.lose_transcript()
    wait_message(rig, coder.send("afresh"), phase="Delivered", exitCode=0)
    assert coder.messages == ["the prompt", "afresh"]
    coder.wait(lambda: coder.events("session.resume_failed"), "the event")
