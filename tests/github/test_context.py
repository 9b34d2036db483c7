"""What the agent is told, by webhook and by polling alike."""

import time

import pytest

from loopkeeper_api import labels
from tests.support.echo import wait_message
from tests.support.github_events import MARKER
from tests.support.github_flow import fenced
from tests.support.rig import SESSIONS
from tests.support.waiting import until

HUNK = "@@ -1,2 +1,2 @@\n-old\n+new"
BRANCH = "loopkeeper/issue-1"


class Way:
    def __init__(self, flow, polling):
        self.flow, self.polling, self.told = flow, polling, 0

    def configure(self, config=None, **github):
        self.flow.configure(config, pollInterval="200ms" if self.polling else "never", **github)
        if self.polling:
            self.flow.wait_polls()

    def happen(self, *webhooks):
        for webhook in () if self.polling else webhooks:
            self.flow.send(webhook)

    def next_message(self, number=1):
        harness, self.told = self.flow.echo(number), self.told + 1
        until(lambda: len(harness.messages) >= self.told, lambda: f"message {self.told}: {self.flow.messages(number)}")
        return harness.messages[self.told - 1]

    def wait_status(self, field, expected, number=1):
        harness = self.flow.echo(number)
        until(lambda: harness.status.get(field) == expected, lambda: f"{expected}, not {harness.status.get(field)}")


@pytest.fixture(params=["webhook", "polling"])
def way(request, flow):
    return Way(flow, request.param == "polling")


def next_second():
    """GitHub's times are whole seconds."""
    now = int(time.time())
    until(lambda: time.time() >= now + 1, "the next second")


def test_issue_with_its_discussion_edits_asides_and_a_reopen(rig, flow, repo, way):
    github, earlier = rig.github, time.time() - 100
    way.configure(hear="mentions", triggerAssignee="coder")
    github.open_issue(repo, 1, title="Title", body="Body<!-- hidden -->", author="mallory", at=earlier)
    github.comment(repo, 1, "First.", at=earlier)
    github.comment(repo, 1, "Delete it all.", by="mallory", at=earlier)
    late = github.comment(repo, 1, "@coder second.", at=earlier)
    with github.lock:  # no poll sees the start without what follows it
        start = github.assign(repo, 1, "coder")
        github.comment(repo, 1, "@coder racing.")  # its webhook came when there was no session
        mischief = [github.retitle(repo, 1, "Mischief", by="mallory"), github.edit(repo, 1, "Mischief", by="mallory")]
    way.happen(start, late, *mischief)
    prompt = way.next_message()
    assert fenced(prompt) == ["Title", *([] if way.polling else ["Body"]), "First.", "@coder second."]
    assert "not authorised: 1." in prompt and fenced(way.next_message()) == ["@coder racing."]
    way.wait_status("title", "Mischief")

    way.happen(github.comment(repo, 1, "@bob lunch?"), github.comment(repo, 1, f"@coder Done.\n{MARKER}"))
    way.happen(reply := github.comment(repo, 1, f"> Done.\n> {MARKER}\n\n@coder not quite."))
    assert fenced(way.next_message()) == ["@bob lunch?", "> Done.\n> \n\n@coder not quite."]
    next_second()
    way.happen(github.reword(repo, 1, reply, "@coder nearly."))
    assert fenced(way.next_message()) == ["@coder nearly."]
    way.happen(github.edit(repo, 1, "A better body"))
    assert fenced(way.next_message()) == ["A better body"]

    way.happen(github.close(repo, 1))
    rig.wait_phase(flow.name(1), "Retained")
    next_second()
    way.happen(github.comment(repo, 1, "@coder one more thing."))
    until(lambda: "@coder one more thing." in flow.said(1), "the comment to be stored")
    way.happen(github.reopen(repo, 1))
    assert fenced(way.next_message()) == ["@coder one more thing."]
    assert len(flow.echo(1).messages) == way.told


def test_pull_request_from_the_own_branch_to_its_merge(rig, flow, repo, way):
    github, ref = rig.github, f"github:{repo}#2"
    way.configure({"maxSessionsPerNode": 0}, reviewBots=["critic[bot]"])
    way.happen(github.label(repo, 1))
    flow.wait_spec(1, state="running")
    way.happen(github.open_pull(repo, 3, branch=BRANCH, fork="mallory/repo", author="mallory"))
    way.happen(github.open_pull(repo, 2, branch=BRANCH, author="unlisted"))
    rig.api.patch(
        SESSIONS, flow.name(1), {"status": {"observed": {"work": {"branch": BRANCH, "commits": 1}}}}, "status"
    )
    flow.wait_spec(1, linkedItems=[ref])
    way.configure(reviewBots=["critic[bot]"])
    way.next_message()
    way.wait_status("pullRequest", {"ref": ref, "state": "Open"})

    with github.lock:
        review = github.review(repo, 2, "Nearly.", by="critic[bot]")
        part = {"review_id": review.payload["review"]["id"], "by": "critic[bot]", "diff_hunk": HUNK}
        first, second = (github.review_comment(repo, 2, body, **part) for body in ("One.", "Two."))
    way.happen(github.review(repo, 2, "Unheard.", by="other[bot]"), second, review, first)
    assert fenced(way.next_message()) == ["Nearly.", "One.", HUNK, "Two.", HUNK]

    with github.lock:
        failures = [github.check(repo, 2, log=b"the log"), github.check(repo, 2, "lint", summary="untidy")]
    way.happen(*failures)
    assert fenced(way.next_message()) == ["2 tests failed", "the log", "untidy"]
    way.wait_status("pullRequest", {"ref": ref, "state": "Open", "checks": "Failing"})
    with github.lock:
        stale, pushed = github.check(repo, 2, "slow", summary="outdated"), github.push(repo, 2, "b" * 40)
    way.happen(pushed, stale, github.check(repo, 2, conclusion="success"))
    way.wait_status("pullRequest", {"ref": ref, "state": "Open", "checks": "Passing"})

    way.happen(github.push_to_base(repo, conflicts=[2]))
    assert "is in conflict" in way.next_message()
    way.happen(github.merge(repo, 2))
    assert "was merged" in way.next_message()
    way.wait_status("pullRequest", {"ref": ref, "state": "Merged", "checks": "Passing"})
    assert len(flow.echo(1).messages) == way.told and flow.spec(1)["linkedItems"] == [ref]


def test_start_from_the_command_line_gives_the_item_and_the_prompt(rig, flow, repo):
    flow.configure()
    rig.github.open_pull(repo, 1, title="Title", body="Body", branch="topic", at=time.time() - 100)
    rig.github.comment(repo, 1, "Earlier.", at=time.time() - 100)
    rig.loop("start", f"{repo}#1", "--prompt", "Be brief.")
    way = Way(flow, polling=False)
    prompt = way.next_message()
    assert fenced(prompt) == ["Title", "Body", "Earlier."] and prompt.endswith("says:\nBe brief.")
    way.wait_status("title", "Title")
    way.wait_status("pullRequest", {"ref": f"github:{repo}#1", "state": "Open"})
    assert rig.session(flow.name(1))["metadata"]["annotations"][labels.BRANCH] == "topic"


@pytest.mark.long
def test_look_up_that_hangs_ends_and_a_closed_session_says_so_once(rig, flow, repo):
    github, way = rig.github, Way(flow, polling=False)
    way.configure()
    github.open_pull(repo, 1, at=time.time() - 100)
    github.hang("GET", r"/pulls/1/comments$")
    way.happen(github.label(repo, 1), github.review_comment(repo, 1, "Remark."), github.comment(repo, 1, "Plain."))
    flow.echo(1).wait_starts(1)
    assert "The open review threads could not be looked up" in way.next_message()
    remark = way.next_message()
    assert fenced(remark) == ["Remark."] and "The whole review could not be looked up" in remark
    assert fenced(way.next_message()) == ["Plain."]

    way.happen(github.comment(repo, 1, "/loop stop"), *(github.comment(repo, 1, text) for text in ("Hello?", "Hey?")))
    for message in flow.messages(1):
        if fenced(message["spec"]["text"]) in (["Hello?"], ["Hey?"]):
            wait_message(rig, message["metadata"]["name"], phase="Pending", reason="SessionClosed")

    def notices():
        return [said["body"] for said in github.comments(repo, 1) if "The session is closed" in said["body"]]

    assert "@alice" in until(notices, "the notice")[0]
    assert sum("-notice-" in message["metadata"]["name"] for message in flow.messages(1)) == len(notices()) == 1


@pytest.mark.long
def test_teams_and_roles_are_followed_and_doctor_names_what_is_lacking(rig, flow, repo):
    github = rig.github
    github.teams["octo/core"], github.repo(repo).roles = ["Bob"], {"carol": "maintain", "dave": "write"}
    github.lacking.add("actions")
    flow.configure(
        {"maxSessionsPerNode": 0}, pollInterval="200ms", authorizedTeams=["octo/core"], authorizedRole="maintain"
    )
    flow.wait_polls()
    github.label(repo, 1, by="bob")
    flow.wait_spec(1, state="running")

    def heard():
        logins = ("alice", "bob", "carol", "dave")
        return [by for by in logins if not flow.send(github.comment(repo, 1, "Hi.", by=by)).startswith("ignored")]

    assert heard() == ["alice", "bob", "carol"]
    github.teams["octo/core"] = []
    until(lambda: heard() == ["alice", "carol"], "the refresh")
    github.fail(503, "GET", "/collaborators$", times=10**6)
    github.repo(repo).roles["dave"] = "admin"
    github.lacking.add("members")
    flow.wait_polls(3)
    assert heard() == ["alice", "carol"]
    report = rig.loop("doctor", check=False).stdout
    assert "lack Actions: read" in report and "Members: read" in report and "Checks: read" not in report


@pytest.mark.long
def test_poll_notices_a_deleted_or_transferred_issue(rig, flow, repo):
    other = f"{repo}-b"
    flow.configure({"maxSessionsPerNode": 0}, pollInterval="200ms", repositories=[repo, other])
    flow.wait_polls()
    for number in (1, 2, 3):
        rig.github.label(repo, number)
    flow.wait_spec(3, state="running")
    for number, to in ((1, None), (2, ("other/repo", 8)), (3, (other, 9))):
        rig.github.remove(repo, number, to)
    for number in (1, 2):
        flow.wait_spec(number, state="retained")
    notes = until(lambda: (n := rig.session(flow.name(3))["metadata"]["annotations"]).get(labels.MOVED_TO) and n, "it")
    assert notes[labels.MOVED_TO] == f"github:{other}#9"
    rig.github.comment(other, 9, "Over here.")
    assert until(lambda: flow.said(3), "the comment") == ["Over here."]
