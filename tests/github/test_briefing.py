"""Look-ups against the fake GitHub, with no cluster."""

import asyncio
import re
import time
from datetime import UTC, datetime

import pytest
from yarl import URL

from loopkeeper_api import workitem
from loopkeeper_api.config import parse_config
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.forges.github import logs
from loopkeeper_operator.forges.github.client import GitHub
from loopkeeper_operator.forges.github.source import GitHubSource
from loopkeeper_operator.intake import briefing
from loopkeeper_operator.intake.audience import Audience
from loopkeeper_operator.intake.briefing import Briefer, Part
from tests.support.github_events import MARKER
from tests.support.github_flow import fenced

REPO, T = "octo/repo", int(time.time()) - 1000
ASKED = datetime.fromtimestamp(T + 100, UTC)
HUNK = "@@ -1,2 +1,2 @@\n-old\n+new"


@pytest.fixture
def brief(github):
    async def run(ask, patience, templates):
        client, config = GitHub(), parse_config(f"github: {{authorizedUsers: [alice], templates: {templates}}}")
        client.configure(github.url)
        item, deadline = workitem.parse(f"{REPO}#1"), asyncio.get_running_loop().time() + patience
        try:
            return await ask(
                Briefer(GitHubSource(client, Clock()), config, Audience(config.github, ASKED), item, deadline)
            )
        finally:
            await client.close()

    return lambda ask, patience=120, templates="{}": asyncio.run(run(ask, patience, templates))


def test_pull_request_comes_with_its_base_failing_checks_and_open_threads(github, brief):
    github.open_pull(REPO, 1, title="Title", body="Body", at=T)
    first = github.review_comment(REPO, 1, "Open.", at=T, diff_hunk=HUNK).payload["comment"]["id"]
    github.resolved.add(github.review_comment(REPO, 1, "Settled.", at=T).payload["comment"]["id"])
    for body, by in (("Me too.", "mallory"), (f"Done.\n{MARKER}", "alice"), ("Still open.", "alice")):
        github.review_comment(REPO, 1, body, by=by, at=T + 1, in_reply_to_id=first, diff_hunk=HUNK)
    github.check(REPO, 1, at=T, log=b"the log")
    github.check(REPO, 1, "lint", "success", at=T)
    text = brief(lambda briefer: briefer.item_and_context(ASKED)).text
    assert fenced(text) == ["Title", "Body", "2 tests failed", "the log", "Open.", HUNK, "Still open."]
    assert 'merge the branch "fix" into "main"' in text and "not authorised: 1." in text


@pytest.mark.parametrize(
    ("editor", "seconds", "heard"), [("mallory", 99, True), ("mallory", 100, False), ("alice", 101, True)]
)
def test_strangers_edit_counts_only_if_it_was_there_to_be_read(github, brief, editor, seconds, heard):
    github.open_issue(REPO, 1, author="mallory", at=T)
    github.edit(REPO, 1, "New words", by=editor, at=T + seconds)
    github.comment(REPO, 1, "So it has changed since.", at=T + 200)
    text = brief(lambda briefer: briefer.item_and_context(ASKED)).text
    assert ("New words" in text, "not authorised may have changed it" in text) == (heard, not heard)


def test_2000_comments_give_the_newest_and_say_how_to_get_the_rest(github, brief):
    for n in range(2000):
        github.comment(REPO, 1, f"comment {n} {'x' * 300}", at=T)
    text = brief(lambda briefer: briefer.context(ASKED, is_pull=False)).text
    numbers = [int(words.split()[1]) for words in fenced(text)]
    assert numbers == list(range(numbers[0], 2000)) and len(text) < briefing.MAX_DISCUSSION + 500
    assert f"{numbers[0]:,} older comments. `gh api --paginate repos/{REPO}/issues/1/comments`" in text
    assert len(github.seen("GET", "/comments$")) == 3


def test_review_of_300_comments_is_bounded_and_keeps_an_outdated_range(github, brief):
    github.open_pull(REPO, 1)
    id = github.review(REPO, 1, "Summary.", at=T).payload["review"]["id"]
    outdated = {"line": None, "start_line": None, "original_start_line": 10, "original_line": 14}
    github.review_comment(REPO, 1, "Outdated.", at=T, review_id=id, diff_hunk=HUNK, **outdated)
    for n in range(299):
        github.review_comment(REPO, 1, f"remark {n}", at=T, review_id=id, diff_hunk=HUNK)
    github.review_comment(REPO, 1, "Of another review.", at=T)
    found = brief(lambda briefer: briefer.review(id, [], set()))
    assert fenced(found.text)[:4] == ["Summary.", "Outdated.", HUNK, "remark 0"] and "line 10-14." in found.text
    assert len(found.covers) == 301 and len(found.text) < briefing.MAX_REVIEW + 500 and found.text.count(MARKER) == 1
    left_out = 299 - found.text.count("\nremark ")
    assert (
        f"{left_out} more of its comments. `gh api --paginate repos/{REPO}/pulls/1/reviews/{id}/comments`" in found.text
    )


def test_templates_shape_each_part_of_a_review(github, brief):
    github.open_pull(REPO, 1)
    id = github.review(REPO, 1, "Summary.").payload["review"]["id"]
    github.review_comment(REPO, 1, "Remark.", review_id=id)
    templates = "{review: 'R {state} {body}', reviewComment: 'C {path}:{line} {body}'}"
    text = brief(lambda briefer: briefer.review(id, [], set()), templates=templates).text
    assert re.sub(r"</?untrusted-\w+>", "", text) == 'R changes requested \nSummary.\n\n\nC "app.py":7 \nRemark.\n'


def test_log_of_50_mb_gives_its_end_without_codes_or_tokens(github, brief):
    stamp, token = b"2026-01-01T00:00:00.1234567Z ", b"ghp_" + b"a" * 18 + b"\x1b[0m" + b"b" * 18
    lines = [b"\x1b[31;1mFAILED\x1b[0m test_login with " + token, b"##[error]Exit code 1.", b"Post job cleanup."]
    log = (stamp + b"x" * 70 + b"\r\n") * 500_000 + b"".join(stamp + line + b"\r\n" for line in lines)
    github.open_pull(REPO, 1)
    run = github.check(REPO, 1, log=log, notes=[("app.py", 3, "It is None.")]).payload["check_run"]["id"]
    text = brief(lambda briefer: briefer.failed_checks("a" * 40, [], set())).text
    _, annotations, end = fenced(text)
    assert annotations == "app.py:3: It is None." and end.startswith("x" * 70 + "\n")
    assert end.endswith("\nFAILED test_login with ***\n##[error]Exit code 1.") and len(text) < 8000
    assert f"left out; `gh api repos/{REPO}/actions/jobs/{run}/logs`" in text


def test_log_is_not_fetched_in_the_clear_from_another_host(github):
    github.logs[1] = b"the log"
    url = URL(f"{github.download_url}/download/1")
    assert asyncio.run(logs.download_end(url, URL(github.url))) == b"the log"
    with pytest.raises(Refused, match="https"):
        asyncio.run(logs.download_end(url, URL(github.url).with_scheme("https")))


def test_what_cannot_be_looked_up_is_named_and_the_rest_stays(github, brief):
    github.open_pull(REPO, 1)
    github.check(REPO, 1, log=b"the log", notes=[("app.py", 3, "It is None.")])
    github.lacking.add("actions")
    text = brief(lambda briefer: briefer.failed_checks("a" * 40, [], set())).text
    assert len(fenced(text)) == 2 and "A job's log could not be looked up: GitHub answered 403" in text
    github.hang("GET", "/reviews/")
    text = brief(lambda briefer: briefer.review(5, [Part("a", "first"), Part("b", "second")], set()), patience=0.3).text
    assert text.startswith("first\n\nsecond\n\n(The whole review could not be looked up: there was no answer in time.")
