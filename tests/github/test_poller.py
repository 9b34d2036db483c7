import json
import math
import os
import signal
import time
from contextlib import contextmanager

import pytest

from tests.support.github_events import MARKER
from tests.support.github_flow import fenced
from tests.support.rig import MESSAGES, SESSIONS
from tests.support.waiting import until

POSITIONS = "loopkeeper-poller"
UNPLACED = {"maxSessionsPerNode": 0}


@pytest.fixture
def polled(flow):
    flow.configure(pollInterval="200ms")
    flow.wait_polls()
    return flow


@contextmanager
def between_two_polls(rig):
    pid = rig.pid("operator")
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def access(rig):
    return {each["subject"]: each for each in json.loads(rig.api.get("configmaps", POSITIONS)["data"]["access"])}


def test_first_poll_replays_no_history(rig, flow, repo):
    earlier = time.time() - 5
    rig.github.label(repo, 1, at=earlier)
    rig.github.comment(repo, 2, "/loop start", at=earlier)
    rig.github.comment(repo, 3, "old news", at=earlier)
    rig.apply(f"github:{repo}#3")
    flow.configure(pollInterval="200ms")
    flow.wait_polls()
    assert flow.sessions() == [f"github:{repo}#3"] and flow.said(3) == []
    rig.github.comment(repo, 3, "news")
    assert until(lambda: flow.said(3), "the comment") == ["news"]


def test_idle_poll_spends_no_rate_limit_and_writes_nothing(rig, polled, repo):
    rig.github.label(repo, 1)
    rig.github.open_pull(repo, 2, body="Fixes #1")
    rig.github.review_comment(repo, 2, "rename this")
    polled.wait_heard(1, ["rename this"])
    polled.echo(1).wait_reason("Posted", "Announced")
    polled.wait_polls(3)
    before = (rig.github.rate_remaining, rig.api.get("configmaps", POSITIONS))
    seen = len(rig.github.requests)
    polled.wait_polls(4)
    assert (rig.github.rate_remaining, rig.api.get("configmaps", POSITIONS)) == before
    assert {request.status for request in rig.github.requests[seen:]} - {None} == {304}
    assert rig.github.seen("GET", "/check-runs$")


def test_issues_that_are_asked_for_in_turn_spend_no_rate_limit(rig, flow, repo):
    flow.configure(UNPLACED, pollInterval="200ms")
    flow.wait_polls()
    for number in range(1, 36):
        rig.github.label(repo, number)
    until(lambda: len(flow.sessions()) == 35, "the sessions")

    def asked():
        return rig.github.seen("GET", f"{repo}/issues/[0-9]+$")

    seen = len(asked()) + 3 * 35  # a turn may have begun before the last start
    until(lambda: len(asked()) > seen + 35, "each issue to be asked for again and again")
    assert len({request.path for request in asked()[seen:]}) == 35
    assert {request.status for request in asked()[seen:]} - {None} == {304}


def test_comment_seen_by_webhook_redelivery_and_poll_is_one_message(rig, polled, repo):
    polled.send(rig.github.label(repo, 1))
    rig.github.open_pull(repo, 2, body="Fixes #1")
    hooks = [
        rig.github.comment(repo, 1, "comment"),
        rig.github.review(repo, 2, "review"),
        rig.github.review_comment(repo, 2, "on the diff"),
        rig.github.check(repo, 2, summary="check"),
    ]
    for _ in range(2):
        for hook in hooks:
            polled.send(hook)
        polled.wait_polls()
    assert polled.said(1) == ["check", "comment", "on the diff", "review"]


@pytest.mark.long
def test_what_happens_while_the_operator_is_away_arrives_in_order_from_many_pages(rig, polled, repo):
    supervisor, words = rig.pid("supervisor"), [f"number {n}" for n in range(35)]
    os.kill(supervisor, signal.SIGSTOP)
    rig.kill("operator")
    rig.github.label(repo, 1)
    for text in words:
        rig.github.comment(repo, 1, text)
        rig.github.comment(repo, 1, "me too", by="mallory")
        rig.github.label(repo, 9, text)
    os.kill(supervisor, signal.SIGCONT)
    polled.wait_heard(1, words)
    rig.api.delete(MESSAGES)  # as pruning does; now only the position prevents a repeat
    polled.wait_polls()
    rig.kill("operator")
    rig.wait_ready()
    polled.wait_polls()
    assert polled.messages(1) == []


def test_strangers_bots_and_marked_comments_are_not_heard(rig, polled, repo):
    rig.github.label(repo, 1)
    rig.github.label(repo, 2, by="mallory")
    rig.github.comment(repo, 2, "/loop start", by="mallory")
    rig.github.open_pull(repo, 3, body="Fixes #1", author="mallory")
    rig.github.review(repo, 3, "on a stranger's pull request")
    rig.github.check(repo, 3)
    for by, body in (("mallory", "/loop stop"), ("ci[bot]", "beep"), (None, "gone"), ("alice", f"done\n{MARKER}")):
        rig.github.comment(repo, 1, body, by=by)
    rig.github.comment(repo, 1, "only this", by="ALICE")
    polled.wait_heard(1, ["only this"])
    polled.wait_polls()
    assert (polled.sessions(), polled.said(1)) == ([f"github:{repo}#1"], ["only this"])


def test_commands_close_and_reopen(rig, flow, repo):
    flow.configure(UNPLACED, pollInterval="200ms")
    flow.wait_polls()
    rig.github.open_issue(repo, 1, title="A title", body=None)
    rig.github.comment(repo, 1, "/loop start\r\nand be brief")
    flow.wait_spec(1, state="running")
    assert fenced(flow.spec(1)["prompt"]) == ["A title"]
    assert until(lambda: flow.said(1), "the rest of the comment") == ["and be brief"]
    for act, expected in (
        (lambda: rig.github.comment(repo, 1, "/loop pause"), {"paused": True}),
        (lambda: rig.github.comment(repo, 1, "/loop resume"), {"paused": False}),
        (lambda: rig.github.close(repo, 1, by="mallory"), {"state": "retained"}),
        (lambda: rig.github.reopen(repo, 1), {"state": "running"}),
        (lambda: rig.github.comment(repo, 1, "/loop stop"), {"state": "retained"}),
    ):
        act()
        flow.wait_spec(1, **expected)
    rig.patch(flow.name(1), state="running")
    flow.wait_polls()
    assert flow.spec(1)["state"] == "running"


def test_deleted_session_is_not_started_again_by_its_old_label(rig, polled, repo):
    with between_two_polls(rig):
        polled.send(rig.github.label(repo, 1))
    polled.echo(1).wait_starts(1)
    rig.api.delete(SESSIONS, polled.name(1))
    polled.wait_polls(3)
    assert polled.sessions() == []


def test_session_that_came_and_went_while_the_operator_was_away_stays_deleted(rig, polled, repo):
    def noted():
        return [key for key in rig.api.get("configmaps", "loopkeeper-starts").get("data", {}) if repo[5:] in key]

    supervisor = rig.pid("supervisor")
    rig.api.patch("configmaps", "loopkeeper-starts", {"data": {f"001000000000.{polled.name(9)}": "[]"}})
    until(lambda: not noted(), "an old note to be forgotten")
    os.kill(supervisor, signal.SIGSTOP)
    rig.kill("operator")
    polled.send(rig.github.label(repo, 1))
    rig.api.delete(SESSIONS, polled.name(1))
    rig.github.label(repo, 2)
    os.kill(supervisor, signal.SIGCONT)
    polled.echo(2).wait_starts(1)
    polled.wait_polls()
    assert polled.sessions() == [f"github:{repo}#2"] and len(noted()) == 2
    rig.github.comment(repo, 1, "/loop start")
    polled.echo(1).wait_starts(1)


def test_labelled_pull_request_gets_its_branch_reviews_checks_and_statuses(rig, flow, repo):
    rig.github.open_pull(repo, 5, branch="feature/x", at=time.time() - 3600)
    flow.configure(pollInterval="200ms")
    flow.wait_polls()
    draft = rig.github.review(repo, 5, "not yet", "PENDING").payload["review"]["id"]
    rig.github.review_comment(repo, 5, "drafted yesterday", review_id=draft, at=time.time() - 86400)
    rig.github.label(repo, 5)
    rig.github.check(repo, 5, "lint", "success")
    rig.github.commit_status(repo, 5, "jenkins", description="status")
    flow.wait_heard(5, ["status"])
    assert rig.session(flow.name(5))["metadata"]["annotations"]["loopkeeper.dev/branch"] == "feature/x"
    rig.github.submit_review(repo, 5, draft)
    flow.wait_heard(5, ["status", "not yet", "drafted yesterday"])
    rig.github.push(repo, 5, "b" * 40)
    rig.github.check(repo, 5, summary="check")
    flow.wait_heard(5, ["status", "not yet", "drafted yesterday", "check"])
    rig.github.merge(repo, 5)
    flow.wait_spec(5, state="retained")


def test_comment_that_shows_up_after_a_newer_one_is_not_missed(rig, polled, repo):
    rig.github.label(repo, 1)
    polled.wait_spec(1, state="running")
    late = time.time()
    until(lambda: time.time() > late + 1, "the next second")
    rig.github.comment(repo, 1, "newer")
    polled.wait_heard(1, ["newer"])
    rig.github.comment(repo, 1, "older", at=late)
    polled.wait_heard(1, ["newer", "older"])


def test_faults_and_the_rate_limit_lose_nothing(rig, polled, repo):
    fault = rig.github.fail(502, "GET", "/pulls$", times=3)
    until(lambda: any(r.status == 403 for r in rig.github.seen()) or rig.github.exhaust_rate_limit(2), "the limit")
    rig.github.label(repo, 1)
    rig.github.comment(repo, 1, "patience")
    polled.wait_heard(1, ["patience"])
    assert fault.hits == 3
    assert any("rate limit" in line["error"] for line in rig.log("operator") if line.get("event") == "poll.failed")


def test_unreadable_repository_and_checks_are_reported_and_stop_nothing_else(rig, flow, repo):
    rig.github.fail(404, "GET", "^/repos/octo/typo", times=10**6, message="Not Found")
    checks = rig.github.fail(403, "GET", "/check-runs$", times=10**6, message="Resource not accessible")
    flow.configure(repositories=["octo/typo", repo], pollInterval="200ms")
    flow.wait_polls()
    found = access(rig)
    assert found["credentials"]["message"] == "signed in as loopkeeper-bot" and found[repo]["ok"]
    assert not found["octo/typo"]["ok"] and "spelling" in found["octo/typo"]["message"]
    assert found[f"Checks: read in {repo}"]["optional"] and f"Actions: read in {repo}" not in found
    rig.github.open_pull(repo, 1)
    rig.github.label(repo, 1)
    rig.github.review(repo, 1, "still heard")
    flow.wait_heard(1, ["still heard"])
    flow.wait_polls()
    events = [line.get("event") for line in rig.log("operator")]
    assert (events.count("poll.failed"), events.count("poll.checks_unreadable"), checks.hits) == (1, 1, 2)


def test_wildcard_finds_a_new_repository_and_no_other_owners(rig, flow, repo):
    rig.github.repo("octo/first")
    flow.configure(UNPLACED, repositories=["OCTO/*"], pollInterval="200ms")
    until(lambda: rig.github.seen("GET", "/octo/first/pulls"), "the first poll")
    rig.github.label("other/repo", 1)
    rig.github.label(repo, 1)
    flow.wait_spec(1, state="running")
    assert len(rig.api.list(SESSIONS)) == 1 and not rig.github.seen(None, "other/repo")


@pytest.mark.parametrize("during", ["/issues/events$", "/issues$"])
def test_renamed_repository_is_named_and_nothing_is_lost_until_the_config_follows(rig, polled, repo, during):
    rig.github.label(repo, 1)
    rig.github.comment(repo, 1, "before")
    polled.wait_heard(1, ["before"])
    new = f"{repo}-new"
    poll = rig.github.hang("GET", during, times=1)
    until(lambda: poll.hits, "a poll to get that far")
    rig.github.rename(repo, new.split("/")[1])
    rig.github.comment(new, 1, "after")
    poll.release()
    until(lambda: f"it is now {new}" in access(rig).get(repo, {}).get("message", ""), lambda: access(rig))
    polled.configure(repositories=[new], pollInterval="200ms")
    polled.wait_heard(1, ["before", "after"])
    assert len(rig.api.list(SESSIONS)) == 1


def test_repository_that_goes_out_of_reach_during_a_poll_closes_no_session(rig, polled, repo):
    rig.github.label(repo, 1)
    polled.wait_spec(1, state="running")
    poll = rig.github.hang("GET", "/issues/1$", times=1)
    until(lambda: poll.hits, "a poll to ask for the issue")
    rig.github.fail(404, "GET", f"^/repos/{repo}", times=math.inf)
    poll.release()
    until(lambda: "check its spelling" in access(rig).get(repo, {}).get("message", ""), lambda: access(rig))
    assert polled.spec(1)["state"] == "running"


def test_time_in_which_a_repository_was_not_listed_is_not_replayed(rig, polled, repo):
    polled.configure(repositories=[], pollInterval="200ms")
    until(lambda: repo not in str(rig.api.get("configmaps", POSITIONS)["data"]), "the position to go")
    rig.github.label(repo, 1)
    then = time.time()
    until(lambda: time.time() > then + 1, "the next second")
    polled.configure(pollInterval="200ms")
    polled.wait_polls()
    assert polled.sessions() == []
