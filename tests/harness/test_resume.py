"""The conversation through kills, suspension and losses."""

import os
import signal

import pytest

from tests.support.echo import alive, wait_message
from tests.support.fake_model import Hold, Run, Say
from tests.support.harness_setup import CARRY_ON, DUMMY_KEY, UNATTENDED, harness_config
from tests.support.terminal import Terminal
from tests.support.waiting import until

pytestmark = pytest.mark.long


def test_kill_before_the_first_turn_and_after_it_both_come_back(rig, coder):
    coder.start().kill()
    coder.wait(lambda: coder.observed.get("restarts") == 1, "the respawn")
    coder.tell("first").kill()
    coder.tell("second")
    assert coder.messages == ["first", "second"]
    assert coder.observed["restarts"] == 2
    assert "conversation" not in coder.observed
    assert coder.events("session.resume_failed") == []


def test_agent_killed_in_mid_turn_is_told_to_carry_on(rig, model, coder):
    coder.configure(**UNATTENDED[coder.kind])
    model.on("build it", step := Hold(then=Run("echo once >>log")))
    model.on("taken in mid-turn", turn := Hold())
    name = coder.apply(prompt="build it").wait_activity("Busy").send("taken in mid-turn")
    wait_message(rig, name, phase="Sent")
    step.release()
    wait_message(rig, name, phase="Delivered")
    wait_message(rig, coder.send("offered"), phase="Sent")
    coder.kill()
    turn.release()
    coder.wait_messages(["build it", "taken in mid-turn", CARRY_ON, "offered"])
    assert (coder.dir / "workspace/log").read_text() == "once\n"


def test_missing_transcript_is_reported_and_the_prompt_is_given_again(rig, coder):
    coder.start(prompt="the prompt").tell("forgotten")
    coder.lose_transcript()
    coder.kill()
    coder.tell("the sequel")
    assert coder.messages == ["the prompt", "the sequel"]
    coder.wait(lambda: coder.events("session.resume_failed"), "the event")
    coder.wait_reason("TranscriptMissing", "Resumed")


def test_missing_key_is_reported_and_the_start_follows_when_it_is_there(rig, model, coder):
    variable = "OPENAI_API_KEY" if coder.kind == "codex" else "ANTHROPIC_API_KEY"
    rig.set_credentials(**{variable: None})
    coder.apply(prompt="the prompt")
    assert variable in coder.wait_reason("CredentialsMissing")["message"]
    wait_message(rig, coder.send("held"), phase="Pending", reason="CredentialsMissing")
    rig.set_credentials(**{variable: f"{DUMMY_KEY}\r\n"})
    coder.wait_messages(["the prompt", "held"])

    rig.set_credentials(**{variable: "sk-a-rotated-dummy-key-9876543210"})
    coder.settle().kill()
    coder.tell("with the new key")
    assert model.requests[-1].key == "sk-a-rotated-dummy-key-9876543210"


def test_idle_agent_is_suspended_and_woken_in_the_same_conversation(rig, model, coder):
    pid = coder.start(prompt="the prompt").process().pid
    coder.configure({"idle": {"suspendAfter": "200ms"}})
    rig.wait_phase(coder.name, "Suspended")
    assert not alive(pid)
    assert "the prompt" in coder.screen

    coder.send("wake up")
    coder.wait_messages(["the prompt", "wake up"])
    coder.wait(lambda: len(coder.events("session.suspended")) == 2, "the second suspension")
    rig.wait_phase(coder.name, "Suspended")
    with Terminal(["tmux", "attach", "-t", coder.tmux], rig.env):
        coder.wait_activity("Idle").tell("attached")
    assert coder.messages == ["the prompt", "wake up", "attached"]
    assert coder.observed.get("restarts", 0) == 0


@pytest.mark.parametrize("kind", ["claude"])
def test_reply_to_a_suspended_agent_shows_as_working_while_it_starts(rig, model, coder, tmp_path):
    [program], gate = harness_config(coder.kind)["command"], tmp_path / "gate"
    slow = f'while [ -e {gate} ]; do sleep 0.1; done; exec {program} "$@"'
    coder.configure({"idle": {"suspendAfter": "2s"}}, command=["sh", "-c", slow, "slow"])
    model.on("the prompt", Say("Which colour?"))
    coder.apply(prompt="the prompt").wait_stage("NeedsYou", "AskedInWords")
    rig.wait_phase(coder.name, "Suspended")
    gate.touch()
    with Terminal(["tmux", "attach", "-t", coder.tmux], rig.env):
        rig.wait_phase(coder.name, "Running")
        assert coder.status["stage"] == "NeedsYou"
        coder.send("Blue.")
        coder.wait_stage("Working", "Starting")
        gate.unlink()
        coder.wait_messages(["the prompt", "Blue."])
        coder.wait_stage("Idle")


def test_agent_that_works_or_asks_is_not_suspended(rig, model, coder, repo):
    coder.configure({"idle": {"suspendAfter": "200ms"}})
    model.on("build it", turn := Hold(then=Run("touch made")))
    pid = coder.apply(prompt="build it").wait_activity("Busy").pid
    # An idle neighbour shows that the time was up.
    idle = rig.apply(f"{repo}#2", harness=coder.kind)
    rig.wait_phase(idle, "Suspended")
    turn.release()
    coder.wait_activity("NeedsInput")
    wait_message(rig, rig.send(idle, "wake up"), phase="Delivered")
    rig.wait_phase(idle, "Suspended")
    assert (coder.pid, coder.observed["activity"]) == (pid, "NeedsInput")
    assert coder.events("session.suspended") == []


@pytest.mark.parametrize("kind", ["claude"])
def test_waking_waits_for_room_on_the_node(rig, model, coder, repo):
    coder.configure({"idle": {"suspendAfter": "200ms"}, "maxSessionsPerNode": 1})
    model.on("think hard", turn := Hold())
    rig.wait_phase(coder.apply().name, "Suspended")
    rig.apply(f"{repo}#2", harness=coder.kind, prompt="think hard")
    coder.wait(turn.reached.is_set, "the other session's turn")
    wait_message(rig, coder.send("wake up"), phase="Pending", reason="NodeFull")
    turn.release()
    coder.wait_heard("wake up")


@pytest.mark.parametrize("kind", ["claude", "codex"])  # OpenCode has none
def test_agent_is_not_suspended_while_its_background_command_runs(rig, model, coder):
    coder.configure({"idle": {"suspendAfter": "200ms"}}, **UNATTENDED[coder.kind])
    model.on("serve it", Run("until [ -e stop ]; do sleep 0.1; done; touch stopped", background=True))
    coder.apply(prompt="serve it").wait_screen("running")
    wait_message(rig, coder.send("meanwhile"), phase="Delivered")
    coder.wait_messages(["serve it", "meanwhile"])
    with pytest.raises(AssertionError, match="in vain"):
        rig.wait_phase(coder.name, "Suspended", timeout=2)
    assert coder.observed["activity"] == "Busy"
    (coder.dir / "workspace/stop").touch()
    rig.wait_phase(coder.name, "Suspended")
    assert (coder.dir / "workspace/stopped").exists()


def test_conversation_survives_the_tmux_server_and_being_killed_and_reopened(rig, coder):
    coder.start(prompt="the prompt")
    rig.tmux("kill-server")
    coder.tell("in a new server")
    coder.set_state("killed")
    rig.patch(coder.name, state="running")
    coder.tell("reopened")
    assert coder.messages == ["the prompt", "in a new server", "reopened"]
    coder.wait_screen("the prompt")


def test_turn_is_carried_on_after_the_tmux_server_hangs_up_on_it(rig, model, coder):
    model.on("take your time", step := Hold())
    coder.start().send("take your time")
    coder.wait(step.reached.is_set, "the request")
    coder.wait(lambda: coder.has_recorded("take your time"), "the message to be on disk")
    harness = coder.process().pid
    with rig.frozen("node-agent"):  # or it would end the harness before that has tidied up
        os.kill(int(rig.tmux("display-message", "-p", "#{pid}").stdout), signal.SIGKILL)
        until(lambda: not alive(harness), "the harness to end")
    coder.wait_messages(["take your time", CARRY_ON])
