"""The client's side of GitHub's rules on limits, paging, redirects and time."""

import asyncio
import time
from email.utils import formatdate

import pytest

from loopkeeper_operator.forge_errors import BadCredentials, RateLimited, Refused, Unavailable
from loopkeeper_operator.forges.github.client import GitHub
from loopkeeper_operator.forges.github.objects import Comment
from tests.support.fake_github import FakeGitHub

PATH = "/repos/octo/repo/issues/1/comments"


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def client(github, run):
    client = GitHub()
    client.configure(github.url)
    yield client
    run(client.close())


async def bodies(client):
    return [comment.body async for comment in client.each("octo", PATH, Comment)]


def post(client):
    return client.create("octo", PATH, {"body": "hello"}, Comment)


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (401, "Bad credentials", BadCredentials),
        (403, "Resource not accessible by integration", Refused),
        (404, "Not Found", Refused),
        (410, "This issue was deleted", Refused),
        (422, "Validation Failed", Refused),
        (422, "was submitted too quickly", Unavailable),
        (502, "Server Error", Unavailable),
    ],
)
def test_error_says_whether_to_try_again_and_a_post_is_never_repeated(github, client, run, status, message, kind):
    github.fail(status, message=message)
    with pytest.raises(kind, match=f"{status} {message}") as failure:
        run(post(client))
    assert failure.type is kind and len(github.requests) == 1


@pytest.mark.parametrize(
    ("status", "headers", "message", "wait"),
    [
        (403, {"Retry-After": "30"}, "", 30),
        (429, {"Retry-After": "30"}, "", 30),
        (403, {}, "You have exceeded a secondary rate limit", 60),
        (429, {}, "", 60),
    ],
)
def test_nothing_is_asked_while_a_limit_lasts(github, client, run, status, headers, message, wait):
    github.fail(status, headers=headers, message=message)
    with pytest.raises(RateLimited) as limited:
        run(post(client))
    with pytest.raises(RateLimited):
        run(bodies(client))
    assert (limited.value.retry_after, len(github.requests)) == (wait, 1)


def test_secondary_limit_that_repeats_doubles_its_wait(github, client, run):
    def wait_asked():
        github.fail(429)
        with pytest.raises(RateLimited) as limited:
            run(post(client))
        client._limited_until.clear()  # as if that time had passed
        return limited.value.retry_after

    assert [wait_asked() for _ in range(3)] == [60, 120, 240]
    run(post(client))
    assert wait_asked() == 60


def test_reset_time_is_read_on_githubs_clock(github, client, run):
    theirs = int(time.time()) - 3600
    limit = {"X-RateLimit-Limit": "5000", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(theirs + 600)}
    github.fail(403, headers=limit | {"Date": formatdate(theirs, usegmt=True)})
    with pytest.raises(RateLimited) as limited:
        run(bodies(client))
    assert 500 < limited.value.retry_after <= 600


def test_list_that_grows_past_a_full_unchanged_page_is_read_whole(github, client, run):
    for n in range(100):
        github.comment("octo/repo", 1, str(n))
    assert len(run(bodies(client))) == 100
    github.comment("octo/repo", 1, "100")
    assert run(bodies(client)) == [str(n) for n in range(101)]
    assert [request.status for request in github.requests] == [200, 304, 200]


@pytest.mark.parametrize(("within", "rounds", "status"), [(3, 3, 304), (3, 4, 200), (0, 0, 200)])
def test_page_is_kept_only_while_polls_ask_for_it(github, client, run, within, rounds, status):
    github.comment("octo/repo", 1, "hello")
    client.end_round(within)
    for _ in range(3):
        assert run(bodies(client)) == ["hello"]
        for _ in range(rounds):
            client.end_round(within)
    assert [request.status for request in github.requests] == [200, status, status]


@pytest.mark.parametrize(("failure", "status"), [(502, 304), (404, 200)])
def test_outage_costs_no_etags(github, client, run, failure, status):
    github.comment("octo/repo", 1, "hello")
    run(bodies(client))
    for _ in range(5):
        github.fail(failure)
        with pytest.raises((Unavailable, Refused)):
            run(client.get("octo", "/repos/octo/repo/issues/comments/1", Comment))
        client.end_round(1)
    run(bodies(client))
    assert github.requests[-1].status == status


def test_post_follows_a_rename_but_the_token_never_leaves_the_api_address(github, client, run):
    github.rename("octo/repo", "renamed")
    run(post(client))
    assert [comment["body"] for comment in github.comments("octo/renamed", 1)] == ["hello"]
    with FakeGitHub() as elsewhere:
        github.fail(307, headers={"Location": elsewhere.url + PATH})
        with pytest.raises(Refused, match=r"set github\.apiUrl"):
            run(post(client))
        assert elsewhere.requests == []
