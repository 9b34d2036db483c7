import pytest

from tests.support.git_server import git


@pytest.fixture
def issue(item):
    issue = item().prepare()
    issue.run("for n in 1 2; do echo $n >fix; git add fix; git commit -qm Fix; done; git push -q")
    return issue


def merge(server, repo, how="--squash", delete=True):
    git(server.path(repo), "update-ref", "refs/pull/2/head", "loopkeeper/issue-1")
    server.change(repo, script=f"git merge {how} origin/loopkeeper/issue-1")
    if delete:
        git(server.path(repo), "branch", "-D", "loopkeeper/issue-1")
    return server.change(repo, {"README": "somebody else's change\n"})


@pytest.mark.parametrize(("how", "delete"), [("--squash", True), ("--no-ff --no-commit", False)])
def test_more_work_starts_from_the_new_default_branch_with_all_that_was_not_merged(issue, server, repo, how, delete):
    issue.run("echo later >later; git add later; git commit -qm Later; echo 3 >fix; echo new >untracked")
    trunk = merge(server, repo, how, delete)
    assert "a new branch loopkeeper/issue-1-2, from origin/trunk. It has a copy of the 1 commit" in issue.follow_merge(
        2
    )
    assert issue.run("git rev-parse HEAD~; cat later fix untracked; git stash list").split() == [
        trunk,
        "later",
        "3",
        "new",
    ]
    issue.run("git push -q")
    assert git(server.path(repo), "log", "--format=%s", "trunk..loopkeeper/issue-1-2") == "Later"
    issue.restart_agent()
    issue.follow_merge(2)
    assert issue.branch == "loopkeeper/issue-1-2"


def test_what_conflicts_is_kept_and_the_agent_is_told_where(issue, server, repo):
    issue.run("echo committed >README; git commit -qam Later; echo uncommitted >README")
    trunk = merge(server, repo)
    news = issue.follow_merge(2)
    assert "The branch loopkeeper/issue-1 has 1 commit" in news and 'stash "uncommitted when #2 was merged"' in news
    kept = issue.run("git rev-parse HEAD; git show loopkeeper/issue-1:README stash:README")
    assert kept.split() == [trunk, "committed", "uncommitted"]


@pytest.mark.parametrize(
    ("script", "told"),
    [("git switch -qc other origin/trunk", ""), ("git bisect start", "start a new branch from origin/trunk")],
)
def test_an_agent_that_is_at_something_else_is_not_moved(issue, server, repo, script, told):
    issue.run(script)
    before = issue.branch
    merge(server, repo)
    news = issue.follow_merge(2)
    assert told in news and bool(news) == bool(told) and issue.branch == before
