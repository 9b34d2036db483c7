"""Ending a turn from outside."""

import json

import pytest

from tests.support.echo import wait_message
from tests.support.fake_model import Delegate, Hold, Run, Say
from tests.support.phone import NUMBER

PUSH = "git commit -q --allow-empty -m Late && git push -q origin HEAD"
LONG = pytest.mark.long


@pytest.mark.parametrize(
    ("way", "runner"),
    [
        ("comment", "tmux"),
        pytest.param("issue", "tmux", marks=LONG),
        pytest.param("kubectl", "tmux", marks=LONG),
        pytest.param("comment", "process", marks=LONG),
    ],
)
def test_no_request_and_no_push_follow_a_stop(rig, model, coder, phone, repo, way, runner):
    phone.configure({"runner": runner}, permissions="all")
    model.on("Take your time", Run(f"sleep 600; {PUSH}"), Run(PUSH))
    phone.hand_over("Take your time")
    coder.wait(lambda: coder.commands("600"), "the command")
    if runner == "tmux":
        coder.wait_screen("sleep 600")
    match way:
        case "comment":
            phone.say("/loop stop")
        case "issue":
            phone.flow.send(phone.github.close(repo, NUMBER))
        case "kubectl":
            rig.loop("close", coder.ref)
    coder.wait_turn(outcome="Interrupted")
    coder.wait(lambda: not coder.commands("600"), "the end of the command")
    phone.wait_stage("Closed")
    assert runner == "process" or "sleep 600" in coder.screen
    assert (len(model.requests), phone.pushed, phone.posted("reply")) == (1, False, [])

    # Whatever the stop had set off would have come before this.
    model.on("Carry on from where you stopped", Say("Hello."))
    rig.patch(coder.name, state="running")
    coder.wait_turn(summary="Hello.")
    assert (len(model.requests), phone.pushed) == (2, False)


@pytest.mark.parametrize("order", ["close", pytest.param("interrupt", marks=LONG)])
def test_stop_that_comes_while_the_record_is_lost_ends_the_turn(rig, model, coder, order):
    model.on("take your time", Run("sleep 600"), Hold())  # Codex goes on after 10 s
    coder.configure(permissions="all")
    coder.start().send("take your time")
    coder.wait(lambda: coder.commands("600"), "the command")
    coder.wait(lambda: coder.observed.get("activity") == "Busy", "its report")
    with rig.frozen("supervisor"):
        rig.kill("node-agent")
        (coder.dir / "session.json").write_text("")
        rig.loop(order, coder.ref, "--no-wait")

    coder.wait_turn(outcome="Interrupted")
    coder.wait(lambda: not coder.commands("600"), "the end of the command")


@LONG
def test_turns_are_reported_and_stopped_after_the_nodes_clock_is_set_back(rig, model, coder):
    model.on("say hello", Say("Hello."))
    model.on("take your time", Run("sleep 600"))
    coder.configure(permissions="all")
    coder.start().tell("begin")
    coder.wait_turn(summary="Done.")
    with rig.frozen("supervisor"):
        rig.kill("node-agent")
        record = json.loads((file := coder.dir / "session.json").read_text())
        record["turns"] |= dict.fromkeys(("since", "endedAt", "repliedUntil"), record["turns"]["endedAt"] + 3600)
        file.write_text(json.dumps(record))

    coder.send("say hello")
    coder.wait_turn(summary="Hello.")
    coder.send("take your time")
    coder.wait(lambda: coder.commands("600"), "the command")
    rig.loop("interrupt", coder.ref)
    coder.wait_turn(outcome="Interrupted")
    coder.wait(lambda: not coder.commands("600"), "the end of the command")


@LONG
def test_the_model_can_tell_that_a_message_whose_turn_broke_off_is_older_than_the_next(rig, model, coder):
    model.on("begin", step := Hold(then=Run("true")))
    model.on("the older", unanswered := Hold())
    coder.configure(permissions="all")
    coder.start().send("begin")
    coder.wait(step.reached.is_set, "the first request")
    wait_message(rig, older := coder.send("the older"), phase="Sent")
    step.release()
    coder.wait(unanswered.reached.is_set, "the request with the older message")
    wait_message(rig, older, phase="Delivered")
    rig.loop("interrupt", coder.ref)
    coder.wait_turn(outcome="Interrupted")
    unanswered.release()
    coder.send("the newer")
    heard = coder.wait_heard("the newer").heard
    if coder.kind == "claude":
        assert coder.messages == ["begin", "the newer", "the older"]
        assert "last tool result and this one is newer than this one.\n\nthe older" in heard
    else:
        assert coder.messages == ["begin", "the older", "the newer"]


def test_interrupt_approves_nothing_and_leaves_the_conversation_whole(rig, model, coder):
    model.on("think hard", thinking := Hold())
    model.on("build it", Run("touch made"))
    model.on("the sequel", Say("Hello."))
    coder.apply(prompt="think hard").wait(thinking.reached.is_set, "the request")
    pid = coder.wait_activity("Busy").pid
    rig.loop("interrupt", coder.ref)
    first = coder.wait_turn(outcome="Interrupted")

    coder.send("build it")
    question = coder.wait_question("touch made")
    rig.loop("interrupt", coder.ref)
    coder.wait(lambda: "question" not in coder.observed and coder.observed["lastTurn"] != first, "the second stop")
    assert coder.reply(question, "allow")["phase"] == "Failed"

    name = coder.send("the sequel")
    coder.wait(lambda: rig.message(name)["status"].get("reply") == "Hello.", "the reply")
    assert coder.messages == ["think hard", "build it", "the sequel"]
    assert not (coder.dir / "workspace/made").exists()
    assert coder.pid == pid
    coder.keys("-l", "typed")
    coder.wait(
        lambda: ["typed"] in (row[:100].split()[1:] for row in coder.screen.splitlines()), "a box with nothing else"
    )


@LONG
def test_stop_reaches_a_subagent(rig, model, coder, phone):
    phone.configure(permissions="all")
    model.on("Hand it on", Delegate("the small task"), Say("It is under way."))
    model.on("the small task", Run("sleep 600"), Run(PUSH))
    phone.hand_over("Hand it on")
    requests = 2 if coder.kind == "opencode" else 3  # it waits for its subagent
    coder.wait(lambda: coder.commands("600") and len(model.requests) == requests, "the command")
    phone.say("/loop stop")
    coder.wait(lambda: not coder.commands("600"), "the end of the command")
    phone.wait_stage("Closed")
    assert (len(model.requests), phone.pushed) == (requests, False)


def test_message_that_is_deleted_while_it_waits_for_the_hook_never_arrives(rig, model, coder):
    coder.configure(permissions="all")
    model.on("build it", step := Hold(then=Run("true")))
    coder.apply(prompt="build it").wait_activity("Busy")
    deleted = coder.send("never mind")
    wait_message(rig, deleted, phase="Sent")
    rig.kubectl("delete", "smsg", deleted)
    kept = coder.send("this one counts")
    wait_message(rig, kept, phase="Sent")
    step.release()
    wait_message(rig, kept, phase="Delivered")
    coder.settle().tell("the sequel")
    assert coder.messages == ["build it", "this one counts", "the sequel"]
