"""What is particular to Codex: the bridge in its pane, its kinds of question, and its sandbox."""

import json
import stat
import sys
from pathlib import Path

import psutil
import pytest

from loopkeeper_api import labels
from tests.support import no_namespaces
from tests.support.echo import alive, wait_message
from tests.support.fake_model import Ask, Call, Delegate, Hold, Plan, Run, Say, Usage, Write
from tests.support.harness_setup import CARRY_ON, harness_config
from tests.support.rig import MESSAGES

pytestmark = pytest.mark.parametrize("kind", ["codex"])

LATER = Call(
    "request_user_input_async", {"questions": [{"title": "Way?", "options": ["Up", "Down"]}, {"title": "Name?"}]}
)


def question(coder, words):
    return coder.wait(lambda: words in (asked := coder.observed.get("question", {})).get("text", "") and asked, words)


def answer(coder, words, text):
    spec = {"session": coder.name, "text": text, "answers": question(coder, words)["id"]}
    name = coder.rig.api.create(MESSAGES, {"metadata": {"generateName": "answer-"}, "spec": spec})["metadata"]["name"]
    wait_message(coder.rig, name, phase="Delivered")
    return name


def said_last(coder, words):
    coder.wait(lambda: coder.observed.get("lastTurn", {}).get("summary") == words, words)


def scripted(command):
    """As current models call a tool: from a script, and without asking to leave the sandbox."""
    return Call("exec", f"text(await tools.exec_command({json.dumps({'cmd': command})}))")


def programs(coder):
    """The bridge, the app-server and the terminal interface."""
    bridge = psutil.Process(coder.pid)
    return [bridge, *sorted(bridge.children(), key=lambda child: "--remote" in child.cmdline())]


@pytest.mark.parametrize("runner", ["tmux", "process"])
def test_every_kind_of_question_is_answered_from_outside(rig, model, coder, runner):
    outside = coder.dir / "home/outside"
    model.on("build it", Run("touch denied"))
    model.on("not that file", Ask("First?", ("Second?",)), LATER, Say("asked"))
    model.on('"answer": "Bob"', Plan("Paint it"))
    model.on("too broad", Plan("Paint one wall"))
    model.on(
        "Implement the plan", Write(str(outside), "paint"), Delegate("help out"), last := Hold(then=Say("painted"))
    )
    model.on("help out", Run("touch helped"))
    # The tests' directories are under /tmp, where the sandbox would let it write.
    coder.configure(args=["-c", "sandbox_workspace_write={exclude_slash_tmp=true,exclude_tmpdir_env_var=true}"])
    coder.apply(prompt="build it", runner=runner)

    answer(coder, "Asks to run `touch denied`", "deny not that file")
    answer(coder, "First?", "2")
    answer(coder, "Second?", "my own words")
    said_last(coder, "asked")
    assert all(words in model.requests[-1].heard for words in ('["Right"]', '["my own words"]'))
    assert question(coder, "Way?")["options"] == ["Up", "Down"]
    answer(coder, "Way?", "2")
    answer(coder, "Name?", "Bob")
    answer(coder, "Paint it", "deny too broad")
    allowed = answer(coder, "Paint one wall", "allow")
    answer(coder, f"Asks to create `{outside}`", "allow")
    answer(coder, "touch helped", "allow")
    coder.wait((coder.dir / "workspace/helped").exists, "the subagent's command")
    last.release()
    wait_message(rig, allowed, reply="painted")
    assert model.conversation('"answer": "Down"')
    assert outside.read_text() == "paint\n"
    assert not (coder.dir / "workspace/denied").exists()

    model.on("the sequel", Say("no dialog is left"))
    wait_message(rig, coder.send("the sequel"), reply="no dialog is left")


def test_dialogs_of_the_terminal_itself_follow_answers_from_either_side(rig, model, coder):
    model.on("ask me", LATER, turn := Hold())
    model.on("plan it", Plan("Paint it"))
    model.on("Implement the plan", Say("painted"))
    model.on("the sequel", Say("no dialog is left"))
    coder.apply(prompt="ask me").wait_screen("2 questions")
    coder.keys("S-Left")
    coder.wait_screen("1 of 2")
    coder.answer("2")
    answer(coder, "Name?", "Bob")
    turn.release()
    assert '"answer":"Down"' in coder.wait_heard('"answer": "Bob"').heard

    coder.settle().keys("BTab")
    coder.wait_screen("Plan mode")
    coder.send("plan it")
    coder.wait_screen("Implement this plan?")
    answer(coder, "Paint it", "allow")
    said_last(coder, "painted")
    wait_message(rig, coder.send("the sequel"), reply="no dialog is left")
    heard = model.requests[-1].heard
    assert heard.rfind("Collaboration Mode: Default") > heard.rfind("# Plan Mode") > 0

    # This list has a connection of its own.
    coder.settle().keys("-l", "/resume")
    coder.wait_screen("/resume")
    coder.submit()
    coder.wait(lambda: "Resume a previous" in (screen := coder.screen) and "A title" in screen, "the list")


@pytest.mark.long
def test_death_of_any_of_the_three_programs_ends_the_turn_and_the_others(rig, model, coder):
    coder.configure({"backoff": {"initial": "100ms", "max": "100ms"}})
    coder.start(prompt="the prompt")
    assert stat.S_IMODE((coder.dir / "home/.loopkeeper/codex").stat().st_mode) == 0o700
    model.on(CARRY_ON, Say("Done."))
    for victim in range(3):
        model.on(f"turn {victim}", turn := Hold())
        name = coder.send(f"turn {victim}")
        wait_message(rig, name, phase="Delivered")
        coder.wait(turn.reached.is_set, "the turn")
        running, agent = programs(coder), psutil.Process(rig.pid("node-agent"))
        agent.suspend()  # or it would be the one to end them
        try:
            running[victim].kill()
            coder.wait(lambda running=running: not any(alive(each.pid) for each in running), "all three to end")
        finally:
            agent.resume()
        wait_message(rig, name, reply="Done.")
        coder.settle()


@pytest.mark.long
def test_usage_includes_the_title_a_subagent_a_compaction_and_a_fork(rig, model, coder):
    def command(text):
        coder.settle().keys("-l", text)
        coder.wait_screen(text)
        coder.submit()

    model.usage = Usage(input=100, cached=20, output=3)
    model.on("share it", Delegate("help out"))
    model.on("help out", Say("helped"))
    coder.start(prompt="share it").wait_screen("Completed")
    command("/compact")
    coder.wait_screen("Context compacted")
    before = coder.conversation
    command("/fork")
    coder.wait(lambda: coder.conversation != before, "the fork")
    coder.tell("in the fork").kill()
    coder.tell("after a resume")
    assert len(model.served) > len(model.requests)

    def counted():
        usage = coder.observed["usage"]
        return Usage(usage["inputTokens"], usage["cachedTokens"], usage["outputTokens"])

    coder.wait(lambda: counted() == model.total, f"usage of {model.total}")


@pytest.mark.long
def test_permissions_where_the_sandbox_cannot_start_and_a_change_of_them_on_resuming(rig, model, coder):
    in_container = [sys.executable, no_namespaces.__file__, *harness_config("codex")["command"]]

    def restart_with(**settings):
        pid = coder.settle().pid
        coder.configure(command=in_container, **settings)
        rig.kubectl("annotate", "--overwrite", "wis", coder.name, f"loopkeeper.dev/restartedAt={pid}")
        coder.wait(lambda: coder.pid not in (pid, None), "the restart")

    coder.configure(command=in_container, permissions="all", model="gpt-6.2-sol", instructions="Mind the gap.")
    model.on("never ask", scripted("touch unasked"))
    coder.start(prompt="never ask")
    assert (coder.dir / "workspace/unasked").exists()
    assert model.requests[-1].body["model"] == "gpt-6.2-sol"
    assert "Mind the gap." in model.requests[-1].heard

    restart_with(permissions="edits", model="gpt-6.2-astra")
    model.on("edit it", scripted("touch sandboxed"), Write("new.txt", "text"), Run("cat new.txt"), Run("rm new.txt"))
    coder.send("edit it")
    question(coder, "rm new.txt")
    results = [text for speaker, text in model.requests[-1].entries if speaker == "tool"]
    assert "No permissions to create a new namespace" in results[-3]
    assert results[-1].endswith("text\n")
    assert model.requests[-1].body["model"] == "gpt-6.2-astra"
    answer(coder, "rm new.txt", "deny")

    restart_with(permissions="ask")
    model.on("edit again", Write("other.txt", "text"))
    coder.send("edit again")
    answer(coder, "Asks to create `other.txt`", "allow")
    coder.wait((coder.dir / "workspace/other.txt").exists, "the file")


def test_codex_without_the_bridge_still_reports_its_turns_and_can_be_interrupted(rig, model, coder):
    """This is also how a Codex runs that an earlier release has started."""
    coder.configure(args=["--local-provider", "ollama"])
    model.on("build it", Run("touch made"))
    model.on("the sequel", Say("still here"))
    pid = coder.apply(prompt="build it").wait_activity("NeedsInput").pid
    assert Path(psutil.Process(pid).exe()).name == "codex"
    rig.kubectl("annotate", "wis", coder.name, f"{labels.INTERRUPTED_AT}=now")
    coder.wait(lambda: coder.observed.get("lastTurn", {}).get("outcome") == "Interrupted", "the interrupt")
    wait_message(rig, coder.send("the sequel"), reply="still here")
    assert coder.pid == pid
    assert not (coder.dir / "workspace/made").exists()


def test_interrupt_ends_the_dialogs_of_a_turn_and_its_subagent_and_leaves_the_tools_working(rig, model, coder):
    model.on("build it", scripted("true"), Delegate("help out"), Run("touch made"))
    model.on("help out", Run("touch helped"))
    # The process that runs scripts is ended with the turn. Codex tells the model so, and has it try again.
    model.on("the sequel", scripted("touch later"), scripted("touch later"), Say("still here"))
    coder.apply(prompt="build it")
    coder.wait(lambda: len(model.requests) == 4 and "question" in coder.observed, "both dialogs")
    pid = coder.pid
    rig.kubectl("annotate", "wis", coder.name, f"{labels.INTERRUPTED_AT}=now")
    coder.wait(lambda: coder.observed.get("lastTurn", {}).get("outcome") == "Interrupted", "the interrupt")
    wait_message(rig, coder.send("the sequel"), reply="still here")
    assert coder.pid == pid
    assert [path.name for path in (coder.dir / "workspace").glob("[!.]*")] == ["later"]
