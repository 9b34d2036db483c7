"""GitHub's API through the gateway, with the real gh, against a GitHub that would do anything."""

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.gateway import BRANCH, forge_for
from tests.support.git_server import GitServer
from tests.support.github_for_gh import GitHubForGh

OWN = "octo/app"
ISSUE, OTHER_ISSUE = "Issue_octo/app_15", "Issue_octo/app_16"
OTHER_PULL, FORK_PULL = "PullRequest_octo/app_17", "PullRequest_octo/app_18"


@pytest.fixture
def host():
    return "forge.invalid"


@pytest.fixture
def github(credentials, host):
    with GitHubForGh(GitServer.token, host) as github:
        credentials(GH_TOKEN=github.token)
        github.add(OWN, 15, "Fix the login", "It fails.")
        github.add(OWN, 16, "Another session's issue")
        github.add(OWN, 17, "Another session's work", head="loop/issue-16")
        github.add(OWN, 18, "A stranger's, from a branch of the same name", head=BRANCH, fork=True)
        github.add("octo/secret", 15, "The plans")
        github.add("octo/library", 15, "A library's issue")
        yield github


@pytest.fixture
def inside(github, session, host):
    return session(forge=forge_for(OWN, github.url, github.url, host=host, read_repositories=["octo/library"]))


def mutate(inside, name, **input):
    query = f"mutation($input: {name[0].upper()}{name[1:]}Input!) {{ {name}(input: $input) {{ clientMutationId }} }}"
    return inside.request("POST", "/forge/graphql", {"query": query, "variables": {"input": input}})


# gh asks GitHub and an Enterprise server different things. With either name, it speaks only to the gateway's socket.
@pytest.mark.long
@pytest.mark.parametrize("host", ["github.com", "forge.invalid"])
def test_gh_opens_reads_edits_and_comments_but_neither_merges_nor_approves(github, inside, tmp_path, host):
    del github.nodes[FORK_PULL]
    with GitServer(tmp_path) as server:
        server.create(OWN)
        inside.apply(forge=forge_for(OWN, server.url, github.url, host=host))
        inside.run(f"git clone {server.url}/{OWN}.git . && git switch -c {BRANCH} && git commit --allow-empty -m Work")
        inside.run("git push -u origin HEAD")
        url = f"https://{host}/{OWN}/pull/18"
        assert url in inside.run("gh pr create --draft --title 'Mend the login' --body 'Closes #15'")
    assert "Mend the login" in inside.run("gh pr view")
    assert inside.run("gh pr view 18 --json url,state --jq '.url + \" \" + .state'") == f"{url} OPEN\n"
    assert "It fails." in inside.run("gh issue view 15")
    inside.run("gh issue comment 15 --body 'On it' && gh issue comment 15 --edit-last --body 'Nearly there'")
    assert "Nearly there" in inside.run("gh issue view 15 --comments")
    inside.run("gh pr comment --body 'Please look' && gh pr edit --body 'Closes #15, at last'")
    assert "Another session's work" in inside.run("gh pr list && gh issue list && gh repo view --json name")
    inside.run("gh issue create --title 'Found on the way' --body 'Later' && gh issue comment 19 --body More")
    assert github.nodes["PullRequest_octo/app_18"]["body"] == "Closes #15, at last"

    done = list(github.changes)
    for command in [
        "pr merge 17 --merge",
        "pr review 17 --approve",
        "pr comment 17 --body Hello",
        "issue close 15",
        "issue view 15 --repo octo/secret",
        f"api -X PUT repos/{OWN}/contents/README -f message=Mine -f content=",
    ]:
        assert "loopkeeper: " in inside.run(f"gh {command}", ok=False)
    assert github.changes == done


def test_rest_reads_listed_repositories_and_writes_only_to_the_sessions_own_items(github, inside):
    github.add(OWN, 19, "Its own", head=BRANCH)
    text, pull = {"body": "Hello"}, {"title": "Work", "base": "trunk"}
    allowed = [
        ("POST", "octo/app/pulls", pull | {"head": BRANCH}),
        ("PATCH", "octo/app/pulls/19", text),
        ("POST", "octo/app/issues/15/comments", text),
        ("POST", "octo/app/issues/19/comments", text),
        ("POST", "octo/app/issues", {"title": "Found on the way"}),
        ("POST", "octo/app/issues/20/comments", text),
        ("GET", "octo/library/contents/README", None),
    ]
    refused = [
        ("PUT", "octo/app/pulls/19/merge", {}),
        ("POST", "octo/app/merges", {"base": "trunk", "head": BRANCH}),
        ("POST", "octo/app/pulls/17/reviews", {"event": "APPROVE"}),
        ("PUT", "octo/app/contents/README", {"message": "Mine", "content": ""}),
        ("PATCH", "octo/app/git/refs/heads/trunk", {"sha": "0" * 40}),
        ("POST", "octo/app/statuses/trunk", {"state": "success"}),
        ("POST", "octo/app/actions/workflows/release.yml/dispatches", {"ref": BRANCH}),
        ("PATCH", "octo/app", {"private": False}),
        ("DELETE", "octo/app", None),
        ("POST", "octo/app/pulls", pull | {"head": "loop/issue-16"}),
        ("POST", "octo/app/pulls", pull | {"head": f"stranger:{BRANCH}"}),
        ("PATCH", "octo/app/pulls/19", {"base": "release"}),
        ("POST", "octo/app/issues", {"title": "Start another session", "labels": ["loop"]}),
        ("POST", "octo/app/issues/15/comments", {"body": " /LOOP budget 1000"}),
        *(("POST", f"octo/app/issues/{number}/comments", text) for number in (16, 17, 18)),
        ("POST", "octo/library/issues/15/comments", text),
        ("GET", "octo/secret/contents/README", None),
        ("GET", "octo/app/actions/secrets", None),
        ("GET", "octo/app/compare/trunk...stranger:trunk", None),
    ]
    for calls, status in ((allowed, 200), (refused, 403)):
        for method, path, body in calls:
            assert inside.request(method, f"/forge/repos/{path}", body).status == status, (method, path)
    for path in ("/user/repos", "/search/code?q=password", "/repositories/1"):
        assert inside.request("GET", f"/forge{path}").status == 403
    assert github.changes == [f"{method} /repos/{path}" for method, path, _ in allowed if method != "GET"]
    assert inside.request("GET", "/forge/repos/octo/app").json.keys() == {"path", "installed_version"}


def test_graphql_changes_only_the_sessions_own_items(github, inside):
    own = github.add(OWN, 19, "Its own", head=BRANCH)["id"]
    mine, theirs = (github.comment(github.nodes[ISSUE], "Hello", own=own)["id"] for own in (True, False))
    pull = {"title": "Work", "body": "", "baseRefName": "trunk"}
    for name, input in [
        ("mergePullRequest", {"pullRequestId": own}),
        ("enablePullRequestAutoMerge", {"pullRequestId": own}),
        ("addPullRequestReview", {"pullRequestId": OTHER_PULL, "event": "APPROVE"}),
        ("createCommitOnBranch", {"branch": {"branchName": "trunk"}}),
        ("updateRef", {"refId": "trunk", "oid": "0" * 40}),
        ("updatePullRequest", {"pullRequestId": own, "baseRefName": "release"}),
        ("updateIssue", {"id": ISSUE, "labelIds": []}),
        ("updateIssueComment", {"id": theirs, "body": "I approve"}),
        ("createPullRequest", pull | {"repositoryId": "R_octo/app", "headRefName": "loop/issue-16"}),
        ("createPullRequest", pull | {"repositoryId": "R_octo/library", "headRefName": BRANCH}),
        ("addComment", {"subjectId": ISSUE, "body": "/loop allow"}),
        *(
            ("addComment", {"subjectId": id, "body": "Hello"})
            for id in (OTHER_ISSUE, OTHER_PULL, FORK_PULL, "Issue_octo/secret_15", "Issue_octo/library_15", "none")
        ),
    ]:
        assert mutate(inside, name, **input).status == 403, (name, input)
    assert github.changes == []
    mutate(inside, "updateIssueComment", id=mine, body="Better")
    mutate(inside, "markPullRequestReadyForReview", pullRequestId=own)
    assert github.changes == ["updateIssueComment", "markPullRequestReadyForReview"]


def test_graphql_has_no_way_into_another_repository(github, inside):
    def ask(selection):
        return inside.request("POST", "/forge/graphql", {"query": f"{{ {selection} }}"})

    own = 'repository(owner: "octo", name: "app")'
    for selection in [
        'repository(owner: "octo", name: "secret") { name }',
        'node(id: "Issue_octo/secret_15") { ... on Issue { title } }',
        'node(id: "R_octo/secret") { ... on Repository { description } }',
        'search(query: "plans", type: ISSUE, first: 1) { issueCount }',
        "viewer { repositories(first: 1) { totalCount } }",
        f'{own} {{ owner {{ repository(name: "secret") {{ name }} }} }}',
        f"{own} {{ issue(number: 15) {{ timelineItems(first: 1) {{ totalCount }} }} }}",
        f"{own} {{ tempCloneToken }}",
    ]:
        assert ask(selection).status == 403, selection
    assert ask(f"{own} {{ name parent {{ name }} }}").json == {"data": {"repository": {"name": "app"}}}
    assert "A library's issue" in ask('node(id: "Issue_octo/library_15") { ... on Issue { title } }').text


def test_a_log_is_fetched_from_its_other_server_without_the_token(github, inside, host):
    with GitHubForGh("another token", host) as storage:
        storage.pages["/log"] = (200, {}, "the log")
        github.pages["/repos/octo/app/actions/jobs/1/logs"] = (302, {"Location": f"{storage.url}/log"}, "")
        assert inside.request("GET", "/forge/repos/octo/app/actions/jobs/1/logs").json == "the log"
        assert storage.logins == [""]


def test_an_app_gives_a_token_for_one_repository_that_writes_only_to_the_sessions_own(github, inside, credentials):
    key = rsa.generate_private_key(65537, 2048)
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    credentials(GH_APP_ID="42", GH_APP_KEY="no key")
    assert "GH_APP_KEY is not a private key" in inside.request("GET", "/forge/repos/octo/app").text
    credentials(GH_APP_KEY=key.private_bytes(*form).decode())
    assert "install it there" in inside.request("GET", "/forge/repos/octo/app").text

    github.token, granted = "minted", {"contents": "write", "checks": "write", "administration": "write"}
    for name in ("app", "library"):
        github.pages[f"/repos/octo/{name}/installation"] = (200, {}, {"id": 7, "permissions": granted})
    github.pages["/app/installations/7/access_tokens"] = (201, {}, {"token": "minted"})
    for name in ("app", "library", "app"):
        assert inside.request("GET", f"/forge/repos/octo/{name}").status == 200
    assert [body for path, body in github.asked if path.endswith("access_tokens")] == [
        {"repositories": ["app"], "permissions": {"contents": "write", "checks": "read"}},
        {"repositories": ["library"], "permissions": {"contents": "read", "checks": "read"}},
    ]
    assert jwt.decode(github.logins[0].removeprefix("Bearer "), key.public_key(), ["RS256"])["iss"] == "42"
