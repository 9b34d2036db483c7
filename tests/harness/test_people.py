"""Messages that come while a person uses the terminal, or is being asked something in it."""

import pytest

from tests.support.echo import wait_message
from tests.support.fake_model import Ask, Hold, Run, Say
from tests.support.terminal import Terminal

pytestmark = pytest.mark.long
# OpenCode is not typed into, and does not ask about a repository's settings. See test_opencode.py.
ASKS_AND_IS_TYPED_INTO = pytest.mark.parametrize("kind", ["claude", "codex"])


def attach(coder, *options, **size):
    return Terminal(["tmux", "attach", *options, "-t", coder.tmux], coder.rig.env, **size)


def test_message_reaches_a_pane_in_copy_mode_that_is_watched_read_only(rig, coder):
    coder.start(prompt="the prompt")
    with attach(coder, "-r", rows=60) as watcher:
        watcher.wait_for("read-only")
        coder.tell("while watched")
        watcher.wait_for("while watched")
        rig.tmux("copy-mode", "-t", f"={coder.tmux}:")
        coder.tell("in copy\nmode")
        assert rig.tmux("display-message", "-p", "-t", f"={coder.tmux}:", "#{pane_in_mode}").stdout == "1\n"
    assert coder.messages == ["the prompt", "while watched", "in copy\nmode"]


def test_message_does_not_answer_a_permission_dialog(rig, model, coder):
    step = Hold(then=Run("touch made"))
    model.on("build it", step)
    coder.apply(prompt="build it").wait_activity("Busy")
    before = coder.send("y")
    wait_message(rig, before, phase="Sent")
    step.release()
    coder.wait_activity("NeedsInput")
    coder.send("1")
    wait_message(rig, before, reason="NeedsInput")
    assert "NeedsInput" in rig.kubectl("get", "wis", coder.name).stdout
    assert len(model.requests) == 1
    assert not (coder.dir / "workspace/made").exists()

    coder.answer("Enter")
    coder.wait_messages(["build it", "y", "1"])
    assert (coder.dir / "workspace/made").exists()


def test_message_does_not_answer_a_question(rig, model, coder):
    if coder.kind == "codex":
        coder.configure(args=["-c", "features.default_mode_request_user_input=true"])
    model.on("ask me", Ask("Which way?"))
    coder.apply(prompt="ask me").wait_activity("NeedsInput")
    wait_message(rig, coder.send("Left"), phase="Pending", reason="NeedsInput")
    assert len(model.requests) == 1

    coder.answer("2")
    coder.wait_messages(["ask me", "Left"])
    [answer] = model.tool_results
    assert "Right" in answer
    assert "Left" not in answer


@ASKS_AND_IS_TYPED_INTO
def test_message_does_not_answer_a_question_about_the_repository(rig, model, coder):
    coder.put_hook_in_workspace()
    coder.apply(prompt="1").wait_activity("NeedsInput")
    wait_message(rig, coder.send("2"), phase="Pending", reason="NeedsInput")
    coder.answer("Escape")
    coder.wait_messages(["1", "2"])
    assert not (coder.settle().dir / "workspace/ran").exists()


def test_draft_survives_and_stays_out_of_the_message(model, coder):
    coder.start(prompt="the prompt")
    with attach(coder) as person:
        person.wait_for("the prompt")
        person.type("\x1b[200~one line\n\x1b[201~")
        person.wait_for("one line")  # in OpenCode, keys can overtake a paste
        person.type("half a thou")
        person.wait_for("half a thou")
        coder.tell("first")
    coder.tell("second")
    assert not model.conversation("half a")
    coder.keys("-l", "ght")
    coder.wait_screen("half a thought")
    coder.submit()
    assert "one line\nhalf a thought" in [text.strip() for _, text in coder.wait_heard("half a thought").entries]
    assert coder.messages == ["the prompt", "first", "second"]


def test_shell_mode_left_on_does_not_run_the_message(coder, tmp_path):
    coder.start(prompt="the prompt")
    coder.keys("-l", "!")
    coder.wait(lambda: ("Shell" if coder.kind == "opencode" else "hell mode") in coder.screen, "shell mode")
    coder.tell(f"touch {tmp_path}/made")
    assert coder.messages == ["the prompt", f"touch {tmp_path}/made"]
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("kind", ["claude"])
def test_message_waits_while_a_person_types_a_command_and_stashes_it_when_they_leave(rig, coder):
    coder.start(prompt="the prompt")
    with attach(coder) as person:
        person.wait_for("the prompt")
        person.type("!")
        person.wait_for("shell mode")
        person.type("touch made")
        person.wait_for("touch made")
        wait_message(rig, coder.send("held"), phase="Pending", reason="Draft")
    coder.tell("and another")
    assert coder.messages == ["the prompt", "held", "and another"]
    coder.keys("C-s")
    coder.wait_screen("touch made")
    assert not (coder.dir / "workspace/made").exists()


@ASKS_AND_IS_TYPED_INTO
def test_message_waits_for_a_menu_to_be_closed(rig, model, coder):
    coder.start(prompt="the prompt")
    coder.keys("-l", "/model")
    coder.wait_screen("/model")
    coder.submit()
    coder.wait(lambda: "select model" in coder.screen.lower(), "the menu")
    name = coder.send("held")
    coder.wait(lambda: rig.message(name)["status"].get("reason") in ("NeedsInput", "InputHidden"), "the reason")
    coder.keys("Escape")
    coder.wait_messages(["the prompt", "held"])


def test_conversation_that_a_person_starts_is_the_one_that_is_resumed(model, coder):
    coder.start(prompt="the prompt")
    before = coder.conversation
    with attach(coder) as person:
        person.wait_for("the prompt")
        coder.new_conversation()
        coder.wait(lambda: person.text and coder.conversation != before, "the new conversation")
    coder.tell("in the new one").kill()
    coder.tell("after a resume")
    assert coder.messages == ["in the new one", "after a resume"]


def test_turn_that_a_person_interrupts_lets_the_next_message_in(rig, model, coder):
    model.on("think hard", turn := Hold())
    model.on("the sequel", Say("Done."))
    coder.start(prompt="the prompt").send("think hard")
    coder.wait(turn.reached.is_set, "the turn")
    wait_message(rig, coder.wait_activity("Busy").send("the sequel"), phase="Sent")
    coder.keys("Escape")
    if coder.kind == "opencode":
        coder.wait_screen("again to interrupt")
        coder.keys("Escape")
    coder.wait_heard("the sequel")
    assert coder.messages in (["the prompt", "think hard", "the sequel"], ["the prompt", "the sequel"])


def test_message_that_meets_a_restart_arrives_whole_while_somebody_is_attached(rig, coder):
    coder.start(prompt="the prompt").settle()
    with Terminal(["tmux", "attach", "-t", coder.tmux], rig.env):
        pid = coder.pid
        coder.kill()
        coder.wait(lambda: coder.pid != pid, "the restart")
        coder.tell("to the last letter")
    assert coder.messages == ["the prompt", "to the last letter"]
    assert coder.observed["restarts"] == 1
