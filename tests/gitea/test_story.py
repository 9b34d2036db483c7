"""From a label to a merge on a real Gitea, with the real programs."""

import json

import pytest

from tests.support.fake_model import FakeModel, Run, Say, Usage
from tests.support.gitea import ADMIN, AGENT, OPERATOR
from tests.support.github_events import USER
from tests.support.harness_setup import DUMMY_KEY, PACKAGES, Coder
from tests.support.phone import GiteaPhone
from tests.support.rig import merged
from tests.support.sandboxed import HARNESS, Shell
from tests.support.terminal import Terminal

BRANCH, CHECKOUT = "loopkeeper/issue-1", {"workspace": {"checkout": True}}
OPEN_PULL = "gitea-cli pr --title Notes --body 'Closes #1'"
IN_MAKE_TEST = [("claude", "webhook"), ("opencode", "polling")]


@pytest.fixture
def model():
    with FakeModel() as model:
        yield model


def hand_over(rig, model, kind, repository, config, permissions):
    number = repository.open_issue("Add the notes", "As it says.")
    coder = Coder(rig, model, kind, repository.ref(number))
    config = merged(CHECKOUT | {"defaultHarness": kind, "prices": coder.prices}, config)
    coder.configure(config, permissions=permissions, model=coder.model_name)
    repository.wait_listed(rig)
    repository.label(number)
    coder.wait(lambda: rig.session(coder.name), "the session")
    return GiteaPhone(coder, repository, number)


@pytest.mark.parametrize(
    ("kind", "way"),
    [
        pytest.param(kind, way, marks=() if (kind, way) in IN_MAKE_TEST else pytest.mark.long)
        for kind in PACKAGES
        for way in ("webhook", "polling")
    ],
)
def test_label_question_pull_request_review_failed_status_fix_and_merge(rig, model, repository, kind, way):
    repository.connect(rig, webhook=way == "webhook")
    trunk, model.usage = repository.branches()["trunk"], Usage(input=20_000, output=1000)
    work = f"echo noted > NOTES && git add NOTES && git commit -qm Note && git push -q origin HEAD && {OPEN_PULL}"
    fix = "echo Noted. > NOTES && git commit -qam Fix && git push -q"
    model.on("Add the notes", Run(work), Say("I have opened it."))
    model.on("Use a capital", Say("I will."))
    model.on("NOTES has no full stop", Run(fix), Say("It has one now."))
    config = repository.config(pollInterval="never" if way == "webhook" else "500ms", needsInputLabel="needs-you")
    issue = hand_over(rig, model, kind, repository, config | {"isolation": "sandbox"}, permissions="ask")
    coder, pull = issue.coder, GiteaPhone(issue.coder, repository, 2)

    assert f"@{USER}" in issue.wait_for("question", "gitea-cli pr", "/loop allow")
    coder.wait(lambda: "needs-you" in repository.labels(1), "the label")
    with Terminal(["tmux", "attach", "-t", coder.tmux], rig.env, columns=160, rows=60) as person:
        person.wait_for("git add NOTES")
        assert BRANCH not in repository.branches()
        issue.say("/loop allow")
        issue.wait_for("reply", "I have opened it.")
        person.wait_for("I have opened it.")
    assert repository.call("GET", "/pulls/2")["user"]["login"] == AGENT
    assert f"Co-authored-by: {USER} <" in repository.call("GET", f"/branches/{BRANCH}")["commit"]["message"]
    issue.wait_stage("InReview")
    issue.wait_for("announcement", "#2", "Cost: $")

    repository.review(2, "", [("NOTES", 1, "Use a capital.")], "COMMENT")
    coder.wait(lambda: len(repository.on_diff(2)) == 2, "the reply in the thread")
    reply = repository.on_diff(2)[1]
    assert (reply["user"]["login"], reply["path"], reply["position"]) == (OPERATOR, "NOTES", 1)
    assert "I will." in reply["body"]
    assert 'file "NOTES", line 1' in coder.messages[-1] and "+noted" in coder.messages[-1]

    repository.status(2, "lint", description="NOTES has no full stop")
    issue.wait_for("question", "git commit -qam Fix")
    assert coder.status["pullRequest"]["checks"] == "Failing"
    issue.say(f"/loop allow {coder.observed['question']['id']}")
    pull.wait_for("reply", "It has one now.")
    coder.wait(lambda: "checks" not in coder.status["pullRequest"], "the new commit")
    repository.status(2, "lint", "success")
    coder.wait(lambda: coder.status["pullRequest"].get("checks") == "Passing", "the checks")
    assert repository.branches()["trunk"] == trunk
    # Now, since the agent may or may not answer the news of the merge before its issue is closed.
    counted = [len(item.posted(kind)) for item in (issue, pull) for kind in ("announcement", "question", "reply")]
    assert counted == [1, 2, 1, 0, 0, 1]

    repository.merge(2)
    rig.wait_phase(coder.name, "Retained")
    issue.wait_for("announcement", "<b>Closed</b>", "merged")
    assert repository.file("trunk", "NOTES") == "Noted.\n" and repository.labels(1) == ["loopkeeper"]
    assert len(issue.posted("announcement")) == 1 and issue.posted("failure") == []
    assert [model.times_heard(words) for words in ("As it says.", "Use a capital.", "no full stop")] == [1, 1, 1]
    assert coder.observed["isolation"] == "sandbox" and {request.key for request in model.requests} == {DUMMY_KEY}


@pytest.mark.long
@pytest.mark.parametrize("kind", PACKAGES)
def test_with_no_sandbox_edits_is_enough_for_a_pull_request(rig, model, repository, kind):
    repository.connect(rig)
    steps = ["git commit --allow-empty -m Note", "git push -u origin HEAD", OPEN_PULL, "gitea-cli get pulls/2"]
    model.on("Add the notes", *map(Run, steps), Say("I have opened it."))
    issue = hand_over(rig, model, kind, repository, repository.config(), permissions="edits")
    issue.coder.wait(lambda: issue.posted("reply") or issue.posted("question"), "the end of the turn")
    assert issue.posted("question") == []
    assert f"{repository.gitea.url}/{repository.name}/pulls/2" in model.tool_results[2]
    issue.wait_stage("InReview")


def test_a_sandbox_reaches_its_own_branch_and_items_and_nothing_else(rig, repository, gitea):
    """Its token is an administrator's, so whatever is refused here, the gateway has refused."""
    repository.connect(rig, webhook=False)
    rig.set_credentials(GITEA_TOKEN=gitea.tokens[ADMIN], GH_TOKEN="ghp_a-token-for-the-other-forge")
    own, other, foreign = repository.open_issue(), repository.open_issue(), repository.open_pull("foreign")
    gitea.call(ADMIN, "POST", "/orgs/octo/repos", {"name": (secret := f"s{repository.name[-8:]}"), "private": True})
    rig.configure(CHECKOUT | repository.config() | {"isolation": "sandbox", "harnesses": {"runs": HARNESS}})
    shell, before = Shell(rig, repository.ref(own)), repository.branches()
    rig.apply(shell.ref, harness="runs")
    assert gitea.tokens[ADMIN] not in shell.run("env; cat ~/.loopkeeper/bin/* ~/.loopkeeper/gitconfig")
    shell.run(f"git commit -q --allow-empty -m Work && git push -q && {OPEN_PULL} && gitea-cli comment 4 -b Hello")

    def api(method, path, body=None):
        json_body = f"--json '{json.dumps(body)}'" if body else ""
        return f'curl -sS --fail-with-body -X {method} {json_body} "$LOOPKEEPER_FORGE_API{path}"'

    home = f"/repos/{repository.name}"
    for attempt in (
        *(f"git push origin HEAD:{ref}" for ref in ("trunk", "refs/heads/new", "refs/for/trunk/topic", "refs/tags/v1")),
        "git push --force origin HEAD:foreign",
        "git commit -q --allow-empty -m More && git push -o repo.private=false",
        f"git ls-remote {gitea.url}/octo/{secret}.git",
        f"gitea-cli get /repos/octo/{secret}",
        f"gitea-cli get 'issues?sudo={USER}'",
        f"gitea-cli comment {other} -b Hello",
        f"gitea-cli comment {foreign} -b Hello",
        f"gitea-cli comment {own} -b '/loop allow'",
        api("POST", f"{home}/pulls/4/merge", {"Do": "merge"}),
        api("POST", f"{home}/pulls/{foreign}/reviews", {"event": "APPROVED"}),
        api("POST", f"{home}/pulls", {"title": "T", "head": "trunk", "base": "foreign"}),
        api("PATCH", f"{home}/pulls/4", {"base": "foreign"}),
        api("POST", f"{home}/contents/new", {"content": "YQ=="}),
        api("POST", f"{home}/statuses/trunk", {"state": "success"}),
        api("PATCH", home, {"private": False}),
        api("GET", f"{home}/hooks"),
    ):
        ran = shell.attempt(attempt)
        assert ran.code != 0 and "loopkeeper" in ran.out.replace(BRANCH, ""), (attempt, ran)
    assert {name: commit for name, commit in repository.branches().items() if name != BRANCH} == before
    assert repository.call("GET", "")["private"] and repository.call("GET", "/pulls/4")["state"] == "open"
    assert [len(repository.comments(number)) for number in (other, foreign, 4)] == [0, 0, 1]
    assert 401 not in gitea.statuses(f"/api/v1{home}")
