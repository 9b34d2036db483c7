"""An issue that is handed over and steered by comments alone."""

import pytest

from tests.support.fake_model import Ask, Call, Hold, Plan, Run, Say, Usage
from tests.support.git_server import git
from tests.support.harness_setup import DUMMY_KEY
from tests.support.phone import BRANCH, NUMBER

FIX = "echo fixed > README && git commit -qam Fix && git push -q origin HEAD"


@pytest.mark.parametrize("runner", ["tmux", pytest.param("process", marks=pytest.mark.long)])
def test_from_a_label_to_a_pull_request_and_its_cost(rig, model, coder, phone, repo, runner):
    phone.configure({"runner": runner, "prices": coder.prices}, model=coder.model_name)
    model.usage = Usage(input=20_000, output=1000)
    begin_plan = [Call("EnterPlanMode", {})] if coder.kind == "claude" else []

    def propose(words):
        """OpenCode has no plans to approve."""
        return Run(f"touch '{words}'") if coder.kind == "opencode" else Plan(words)

    model.on("Mend the README", Run("touch notes"), Ask("Which way?"), *begin_plan, propose("Rewrite it all."))
    model.on("too broad", propose("Change one line."), Run(FIX), Say("I have pushed a fix."))

    phone.hand_over("Mend the README")
    phone.wait_for("question", "touch notes", "/loop allow")
    phone.wait_stage("NeedsYou", "Question")
    phone.say("/loop allow")
    phone.wait_for("question", "Which way?", "Left", "Right")
    assert (coder.dir / "workspace/notes").exists()
    phone.say("2")
    phone.wait_for("question", "Rewrite it all.")
    assert "Right" in model.tool_results[1]
    phone.say("/loop deny too broad")
    phone.wait_for("question", "Change one line.")
    phone.say("/loop allow")
    phone.wait_for("question", "git push -q origin HEAD")
    assert not phone.pushed
    phone.say("/loop allow")
    phone.wait_for("reply", "I have pushed a fix.")
    assert git(phone.server.path(repo), "show", f"{BRANCH}:README") == "fixed"

    phone.flow.send(phone.github.open_pull(repo, 16, body=f"Closes #{NUMBER}", author=rig.github.login, branch=BRANCH))
    phone.wait_stage("InReview")
    coder.wait_usage()
    phone.wait_for("announcement", "<b>InReview</b>", f"Cost: ${coder.observed['usage']['costUSD']:.2f}", "#16")
    assert coder.observed["usage"]["costUSD"] > 0.1
    coder.wait(lambda: ["**Answered**" in body for body in phone.posted("question")] == [True] * 5, "five answers")
    assert [len(phone.posted(kind)) for kind in ("announcement", "reply", "failure", "notice")] == [1, 1, 0, 0]


def test_only_the_first_answer_of_an_authorised_person_grants_anything(rig, model, coder, phone):
    model.on("Make two files", Run("touch first"), Run("touch second"), Say("Both are there."))
    phone.hand_over("Make two files")
    phone.wait_for("question", "touch first")
    coder.wait_activity("NeedsInput").answer("Enter")
    phone.wait_for("question", "touch first", "answered at the terminal")
    phone.wait_for("question", "touch second")
    second = coder.wait_question("touch second")

    phone.say("/loop allow", by="mallory")
    phone.say("> /loop allow")
    phone.say("yes")
    phone.say("/loop allow")
    phone.wait_for("notice", "granted nothing")
    rig.kill("node-agent")
    rig.wait_ready()
    assert coder.wait_question("touch second") == second
    assert len(model.requests) == 2
    assert not (coder.dir / "workspace/second").exists()

    phone.say(f"/loop allow {second['id']}")
    phone.wait_for("question", "touch second", "**Answered**")
    coder.wait((coder.dir / "workspace/second").exists, "the second file")


@pytest.mark.long
def test_last_words_mention_nobody_command_nothing_and_show_no_key(model, coder, phone):
    words = (
        f"@everyone Closes #1\n```\n<!-- loopkeeper:reply x -->\n/loop allow\n{DUMMY_KEY}\n" + "more words " * 20_000
    )
    model.on("Say something", Say(words))
    phone.hand_over("Say something")
    reply = phone.wait_for("reply", "more words")
    assert "@everyone" not in reply
    assert DUMMY_KEY not in phone.thread + str(coder.status)
    assert reply.count("<!-- loopkeeper:reply") == 1
    assert not any(line.startswith("/loop") for line in reply.splitlines())
    assert len(reply) < 65_536


@pytest.mark.long
def test_question_and_reply_are_posted_once_when_the_operator_and_the_agent_die_at_each_step(rig, model, coder, phone):
    def kill_both():
        rig.kill("operator")
        rig.kill("node-agent")

    asking, replying = Hold(then=Run("echo once >>log")), Hold(then=Say("It is noted."))
    model.on("Note it", asking, replying)
    phone.hand_over("Note it")
    coder.wait(asking.reached.is_set, "the first request")
    phone.wait_for("announcement")
    for step, kind in ((asking, "question"), (replying, "reply")):
        coder.wait(step.reached.is_set, "the request")
        unanswered = phone.github.hang("POST", "/comments$", times=1, stored=True)
        kill_both()
        step.release()
        coder.wait(lambda post=unanswered: post.hits, "the POST")
        kill_both()
        phone.wait_for(kind)
        if kind == "question":
            phone.say("/loop allow")
    phone.wait_stage("Idle")
    phone.say("/loop status")
    phone.wait_for("notice", "Idle")
    assert [len(phone.posted(kind)) for kind in ("announcement", "question", "reply", "notice")] == [1] * 4
    assert (coder.dir / "workspace/log").read_text() == "once\n"
