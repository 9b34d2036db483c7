"""Reactions on comments, and the label of an agent that waits for a person."""

import itertools
import os
import signal
import time

import pytest

from tests.support.echo import wait_message
from tests.support.fake_model import Ask, FakeModel
from tests.support.github_flow import listening
from tests.support.harness_setup import Coder, use_model
from tests.support.rig import MESSAGES, SESSIONS
from tests.support.waiting import until

REACTING = {"reactions": {"enabled": True}}
LABEL = "needs input/ä?"


def wait_reactions(flow, webhook, expected):
    given = flow.github.reactions[webhook.payload["comment"]["id"]]
    until(lambda: len(given) >= len(expected), lambda: f"{expected}, not {given}")
    assert given == expected


def test_reactions_say_seen_then_delivered_or_failed_and_are_paced(rig, flow, repo):
    flow.configure(REACTING)
    rig.github.open_pull(repo, 1)
    flow.send(rig.github.label(repo, 1))
    flow.send(stranger := rig.github.comment(repo, 1, "me too", by="mallory"))
    flow.send(remark := rig.github.review_comment(repo, 1, "rename this"))
    wait_reactions(flow, remark, ["eyes", "rocket"])
    flow.send(pause := rig.github.comment(repo, 1, "/loop pause"))
    flow.send(held := rig.github.comment(repo, 1, "too late"))
    wait_reactions(flow, pause, ["+1"])
    wait_reactions(flow, held, ["eyes"])
    flow.send(rig.github.close(repo, 1))
    wait_reactions(flow, held, ["eyes", "confused"])
    wait_reactions(flow, stranger, [])
    times = [request.at for request in rig.github.seen("POST", "/reactions$")]
    assert len(times) == 5 and all(later - earlier >= 1 for earlier, later in itertools.pairwise(times))


def test_reactions_hold_up_no_delivery_and_go_to_new_comments_only(rig, flow, repo):
    flow.configure(REACTING)
    flow.send(rig.github.label(repo, 1))
    for name, path, age in (
        ("not-a-comment", f"{repo}/issues/comments/1/../../1", 0),
        ("unlisted", "other/repo/issues/comments/1", 0),
        ("restored", f"{repo}/issues/comments/1", 86400),
    ):
        notes = {"loopkeeper.dev/comment": path, "loopkeeper.dev/commentedAt": str(int(time.time()) - age)}
        metadata = {"name": name, "annotations": notes}
        rig.api.create(MESSAGES, {"metadata": metadata, "spec": {"session": flow.name(1), "text": "by hand"}})
        wait_message(rig, name, phase="Delivered")
    fault = rig.github.hang("POST", "/reactions$")
    flow.send(first := rig.github.comment(repo, 1, "first"))
    until(lambda: fault.hits, "a reaction that hangs")
    flow.send(rig.github.comment(repo, 1, "second"))
    flow.wait_heard(1, ["first", "second"])
    fault.release()
    wait_reactions(flow, first, ["eyes", "rocket"])
    assert rig.github.seen("POST", "/reactions$")[0].path.endswith(f"/{first.payload['comment']['id']}/reactions")


@pytest.mark.long
def test_label_is_on_while_the_agent_waits_for_a_person(rig, repo):
    def wait_labels(expected):
        until(lambda: rig.github.labels(repo, 1) == expected, lambda: f"{expected}: {rig.github.labels(repo, 1)}")

    with FakeModel() as model:
        model.on("please ask", Ask("Which colour?"))
        use_model(rig, model, listening(needsInputLabel=LABEL))
        rig.github.label(repo, 1, "bug")
        rig.github.fail(502, "POST", "/labels$")
        coder = Coder(rig, model, "claude", f"github:{repo}#1").apply(prompt="please ask")
        wait_labels(["bug", LABEL])

        os.kill(rig.pid("supervisor"), signal.SIGSTOP)
        rig.kill("operator")
        coder.answer("Enter")
        coder.wait_activity("Idle")
        os.kill(rig.pid("supervisor"), signal.SIGCONT)
        wait_labels(["bug"])

        coder.send("please ask again")
        wait_labels(["bug", LABEL])
        rig.api.delete(SESSIONS, coder.name)
        wait_labels(["bug"])
