"""The way back, with the real operator and receiver, the fake GitHub, and an agent that the test plays."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from loopkeeper_api import labels
from tests.support import simulated_agent
from tests.support.github_events import MARKER
from tests.support.rig import SESSIONS
from tests.support.simulated_agent import SimulatedAgent, posted
from tests.support.waiting import until

LABEL = "needs-input"


def start(flow, config=None, **github):
    flow.configure(simulated_agent.CONFIG | (config or {}), agentUsers=["coder"], needsInputLabel=LABEL, **github)
    simulated_agent.add_node(flow.rig)
    flow.send(flow.github.label(flow.repo, 1))
    agent = SimulatedAgent(flow, 1)
    agent.report(pane="Live", activity="Busy")
    wait_said(flow, "announcement", "tmux attach")
    return agent


def said(flow, kind, number=1):
    return posted(flow.github.comments(flow.repo, number), kind)


def wait_said(flow, kind, words, number=1):
    """The one comment of this kind that has these words."""
    [body] = until(
        lambda: [body for body in said(flow, kind, number) if words in body],
        lambda: f"{words!r} in {said(flow, kind, number)}",
    )
    return body


def say(flow, body, number=1, **options):
    return flow.send(flow.github.comment(flow.repo, number, body, **options))


def test_an_issue_is_handed_over_and_comes_back_without_the_terminal(rig, flow, repo):
    github, agent = rig.github, start(flow, {"reactions": {"enabled": True}})
    agent.ask("q1")
    assert wait_said(flow, "question", "npm test").startswith("@alice ")
    until(lambda: LABEL in github.labels(repo, 1), "the label")
    assert "mallory is not in" in say(flow, "/loop allow", by="mallory")
    say(flow, "> /loop allow")
    say(flow, "yes")
    wait_said(flow, "notice", "takes a command")
    assert "answers" not in agent.take("> /loop allow") | agent.take("yes")
    flow.send(allow := github.comment(repo, 1, "\ufeff/Loop Allow.\r\n\r\nOn Monday, loopkeeper wrote:\r\n> asks"))
    assert agent.take("allow") == {"session": agent.name, "text": "allow", "answers": "q1"}

    agent.ask("q2", "Choice", "Which colour?", ["Red", "Blue"])
    wait_said(flow, "question", "Which colour?")
    say(flow, f"> Which colour?\n> {MARKER}\n\n2")
    assert agent.take("2") == {"session": agent.name, "text": "2", "answers": "q2"}
    agent.ask("q3", "Plan", "Rewrite everything.")
    wait_said(flow, "question", "Rewrite everything.")
    say(flow, "/loop deny: too broad")
    assert agent.take("deny")["text"] == "deny too broad"

    flow.send(github.open_pull(repo, 2, body="Closes #1", author="coder"))
    words = {"turn": "t1", "text": "I have opened #2. @everyone"}
    agent.report(question=None, activity="Idle", promptReply=words, usage={"costUSD": 1.42})
    assert wait_said(flow, "reply", "I have opened #2.").startswith("@alice ")
    assert "<b>InReview</b>" in wait_said(flow, "announcement", "$1.42")
    until(lambda: all("**Answered** by `alice`" in body for body in said(flow, "question")), "the marks")
    until(lambda: LABEL not in github.labels(repo, 1), "the label to go")
    until(lambda: github.reactions[allow.payload["comment"]["id"]] == ["eyes", "rocket"], "the reactions")

    flow.send(remark := github.review_comment(repo, 2, "Off by one."))
    agent.take("Off by one.", turn="t2", reply="Mended.")
    [reply] = until(lambda: github.repo(repo).review_comments[2][1:], "the reply in the thread")
    assert reply["in_reply_to_id"] == remark.payload["comment"]["id"] and "Mended." in reply["body"]
    say(flow, "One more thing.", 2)
    agent.take("One more thing.", turn="t3", reply="That too.")
    wait_said(flow, "reply", "That too.", 2)

    for by, turn in (("coder", "t4"), ("mallory", "t5")):  # only the agent's own comment stands in for its reply
        say(flow, f"Question {turn}.")
        name = next(m["metadata"]["name"] for m in flow.messages(1) if f"Question {turn}." in m["spec"]["text"])
        until(lambda name=name: rig.message(name)["status"].get("releasedAt"), "its release")
        github.comment(repo, 1, f"My own answer.\n{MARKER}", by=by)
        agent.take(f"Question {turn}.", turn=turn, reply=f"Answer {turn}.")
        until(lambda name=name: "replied" in str(rig.message(name)["metadata"]["annotations"]), "the record")
    assert ["Answer t5." in body for body in said(flow, "reply")] == [False, True]
    assert [len(said(flow, kind)) for kind in ("announcement", "question", "notice", "failure")] == [1, 3, 1, 0]
    assert not any(words in str(rig.log("operator")) for words in ("npm test", "too broad", "Mended."))


def test_each_command_counts_once_by_webhook_redelivery_and_polling(rig, flow, repo):
    github, agent = rig.github, start(flow, pollInterval="300ms")
    agent.report(problem={"reason": "SetupFailed", "message": "the set-up exited with status 2"})
    assert "`/loop start`" in wait_said(flow, "failure", "exited with status 2")
    commands = ["/loop strat", "/loop status", "/loop budget 30", "/loop interrupt and use v2", "/loop fresh"]
    hooks = [github.comment(repo, 1, body) for body in (*commands, "/loop start", "/loop start --modle x")]
    hooks += [github.comment(repo, n, body) for n, body in ((7, "/loop allow"), (8, "/loop stop"), (9, "/loop help"))]
    github.comment(repo, 10, "/loop pause")  # its webhook is lost
    github.comment(repo, 11, "/loop help", by="mallory")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(flow.send, hooks * 2))
    for number, words in (
        (1, "not a command"),
        (1, "<b>NeedsYou</b>"),
        (1, "--model NAME]`.\n\n<!--"),
        (9, "These are"),
    ):
        assert wait_said(flow, "notice", words, number).startswith("@alice ")
    for number in (7, 8, 10):
        wait_said(flow, "notice", "There is no session here", number)
    flow.wait_spec(1, budget=30)
    assert "answers" not in agent.take("and use v2")
    orders = {labels.INTERRUPTED_AT, labels.FRESH_AT, labels.RESTARTED_AT}
    until(lambda: orders <= agent.session["metadata"]["annotations"].keys(), "the annotations")

    by_hand = {"metadata": {"annotations": dict.fromkeys(orders, "by hand")}, "spec": {"budget": 5}}
    rig.api.patch(SESSIONS, agent.name, by_hand)
    assert not any(flow.send(hook).startswith("stored") for hook in hooks)
    flow.wait_polls(3)
    assert {agent.session["metadata"]["annotations"][order] for order in orders} == {"by hand"}
    assert flow.spec(1)["budget"] == 5
    assert [len(said(flow, "notice", number)) for number in (1, 7, 8, 9, 10, 11)] == [3, 1, 1, 1, 1, 0]


def test_an_answer_that_overtakes_the_record_of_its_question_counts_after_a_kill(rig, flow, repo):
    agent = start(flow)
    rig.github.hang("POST", "/comments$", times=1, stored=True)
    agent.ask("q1")
    wait_said(flow, "question", "npm test")
    say(flow, "/loop allow")
    rig.kill("operator")
    assert agent.take("allow")["answers"] == "q1"
    assert [len(said(flow, kind)) for kind in ("question", "notice")] == [1, 0]


@pytest.mark.long
@pytest.mark.parametrize("stored", [True, False], ids=["after the POST", "before the POST"])
def test_every_comment_is_posted_once_through_kills(rig, flow, repo, stored):
    agent = start(flow)

    def in_a_thread():
        rig.github.open_pull(repo, 2, body="Closes #1")
        flow.send(rig.github.review_comment(repo, 2, "Off by one."))
        agent.take("Off by one.", turn="t2", reply="Mended.")

    def thread():
        return posted(rig.github.repo(repo).review_comments[2], "reply")

    for cause, found in (
        (lambda: agent.ask("q1"), lambda: said(flow, "question")),
        (lambda: say(flow, "/loop help"), lambda: said(flow, "notice")),
        (lambda: agent.report(promptReply={"turn": "t1", "text": "Done."}), lambda: said(flow, "reply")),
        (in_a_thread, thread),
        (lambda: agent.report(problem={"reason": "ForkRefused", "message": "a fork"}), lambda: said(flow, "failure")),
    ):
        fault = rig.github.hang("POST", "/(comments|replies)$", times=1, stored=stored)
        cause()
        until(lambda fault=fault, found=found: fault.hits and (found() or not stored), "the POST")
        rig.kill("operator")
        until(found, "the comment")
    until(lambda: "failures" in agent.session["metadata"]["annotations"]["loopkeeper.dev/reported"], "the record")
    wait_said(flow, "announcement", "A fork")
    until(lambda: LABEL in rig.github.labels(repo, 2), "the last label")
    assert [len(said(flow, kind)) for kind in ("announcement", "question", "notice", "reply", "failure")] == [1] * 5
    assert len(thread()) == 1


def test_a_reply_to_a_deleted_thread_goes_to_the_pull_request_and_a_deleted_announcement_stays_so(rig, flow, repo):
    github, agent = rig.github, start(flow)
    github.open_pull(repo, 2, body="Closes #1")
    flow.send(github.review_comment(repo, 2, "Off by one."))
    until(lambda: any(message["status"].get("nodeName") for message in flow.messages(1)), "its release")
    github.repo(repo).review_comments[2].clear()
    github.repo(repo).comments[1].clear()
    agent.take("Off by one.", turn="t2", reply="Mended.")
    wait_said(flow, "reply", "Mended.", 2)

    def record():
        return agent.session["metadata"]["annotations"]["loopkeeper.dev/reported"]

    agent.report(activity="Idle")
    until(lambda: '"announcement":' not in record(), "the 404")
    agent.report(activity="Busy")
    until(lambda: "announcementDeleted" in record(), "the look for it")
    assert github.comments(repo, 1) == []
