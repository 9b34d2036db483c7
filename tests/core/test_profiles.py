"""Profiles, the set-up and the move after a merge, through the cluster."""

import json

import psutil
import pytest

from loopkeeper_api import labels
from tests.support import echo
from tests.support.echo import Echo
from tests.support.fake_model import FakeModel
from tests.support.git_server import GitServer, git
from tests.support.github_events import USER
from tests.support.github_flow import Flow
from tests.support.harness_setup import Coder, use_model
from tests.support.rig import SESSIONS, run
from tests.support.waiting import until


@pytest.fixture
def server(rig, repo, tmp_path):
    with GitServer(tmp_path) as server:
        rig.set_credentials(GH_TOKEN=server.token)
        server.create(repo)
        yield server


def merge(item, server, repo):
    """Its pull request is #2. Returns the new tip of the default branch."""
    git(server.path(repo), "update-ref", "refs/pull/2/head", "trunk")
    trunk = server.change(repo, {"README": "merged"})
    merged = json.dumps({"ref": f"github:{repo}#2", "state": "Merged"})
    item.rig.api.patch(SESSIONS, item.name, {"metadata": {"annotations": {labels.PULL_REQUEST: merged}}})
    until(lambda: item.status.get("pullRequest"), "the merge to show")
    return trunk


def test_two_repositories_each_get_their_own_harness_model_instructions_and_secrets(rig, repo):
    def profile(name, harness, model, variable):
        secrets = {variable: f"{name}_MODEL_KEY", "DATABASE_URL": f"{name}_DB"}
        rules = f"These are the rules of {name}."
        own = {"harness": harness, "model": model, "instructions": rules, "secrets": secrets}
        return {"repositories": [f"{repo}-{name}"], **own}

    profiles = {
        "api": profile("api", "codex", "gpt-5", "OPENAI_API_KEY"),
        "web": profile("web", "claude", "claude-sonnet-4-5", "ANTHROPIC_API_KEY"),
    }
    with FakeModel() as model:
        use_model(rig, model, {"profiles": profiles})
        values = {
            key: f"the-value-of-{key}-0123456789" for each in profiles.values() for key in each["secrets"].values()
        }
        rig.set_credentials(**values, ANTHROPIC_API_KEY=None, OPENAI_API_KEY=None)
        for name, other in (("api", "web"), ("web", "api")):
            coder = Coder(rig, model, profiles[name]["harness"], f"{repo}-{name}#1")
            rig.apply(coder.ref, prompt=f"work on {name}")
            coder.wait_heard(f"work on {name}")
            request = next(request for request in model.requests if f"work on {name}" in request.heard)
            assert (request.body["model"], coder.status["profile"]) == (profiles[name]["model"], name)
            assert values[f"{name}_MODEL_KEY"] in request.key
            assert f"rules of {name}" in json.dumps(request.body) and f"rules of {other}" not in json.dumps(
                request.body
            )
            assert coder.process().environ()["DATABASE_URL"] == values[f"{name}_DB"]
            top = psutil.Process(coder.pid)
            processes = [p.as_dict(["environ", "cmdline"]) for p in (top, *top.children(recursive=True))]
            assert f"the-value-of-{other}" not in str(processes)
            assert "the-value-of" not in str([p["cmdline"] for p in processes])
    borrower = Echo(rig, f"{repo}-web#2")
    rig.apply(borrower.ref, profile="api")
    assert "profile api is for other repositories" in borrower.wait_reason("ProfileRefused")["message"]


@pytest.mark.long
def test_a_missing_key_and_a_failed_set_up_need_a_person_and_a_restart_tries_again(rig, repo, server):
    script = 'echo "installing with $DB"; until [ -e ~/go ]; do sleep 0.05; done; test -e fixed'
    server.change(repo, {".loopkeeper/setup": script})
    rig.configure(echo.config(**server.config, profiles={"own": {"repositories": [repo], "secrets": {"DB": "DB_KEY"}}}))
    item = Echo(rig, f"{repo}#1")
    rig.apply(item.ref, prompt="kept")
    item.wait_reason("SecretMissing")
    assert item.status["stage"] == "NeedsYou" and "needs DB_KEY" in item.status["note"]
    rig.set_credentials(DB_KEY="correct horse battery")
    until(lambda: "set up: installing with ***" in item.status["note"], lambda: f"the progress: {item.status}")
    (item.dir / "home/go").touch()
    assert item.wait_reason("SetupFailed")["message"].endswith("installing with ***")
    assert (item.status["stage"], item.starts) == ("NeedsYou", [])
    assert "installing with" in rig.loop("logs", item.ref).stdout
    server.change(repo, {"fixed": ""})
    rig.loop("restart", item.ref)
    item.wait_messages(["kept"])
    assert "horse" not in str([item.status, rig.log("node-agent"), rig.api.list("events")])


@pytest.mark.parametrize("runner", ["tmux", "process"])
def test_a_message_after_the_merge_finds_the_workspace_on_the_new_default_branch(rig, repo, server, runner):
    headless = {"kind": "command", "command": ["sh", "-c", "cat >>~/heard"]}
    rig.configure(echo.config(**server.config, harnesses={"echo": headless} if runner == "process" else {}))
    item = Echo(rig, f"{repo}#1")
    rig.apply(item.ref, runner=runner)
    echo.wait_message(rig, item.send("first"), phase="Delivered")
    trunk = merge(item, server, repo)
    for text in ("more work", "and more"):
        echo.wait_message(rig, item.send(text), phase="Delivered")

    def heard():
        return (item.dir / "home/heard").read_text() if runner == "process" else "".join(item.messages)

    until(lambda: heard().endswith("and more"), heard)
    news = "Pull request #2 is merged, so the workspace is on a new branch loopkeeper/issue-1-2, from origin/trunk."
    assert heard() == f"first[loopkeeper: {news}]\n\nmore workand more"
    assert git(item.dir / "workspace", "rev-parse", "HEAD") == trunk
    assert news in rig.loop("events", item.ref).stdout


@pytest.mark.long
def test_on_github_a_failed_set_up_is_told_and_tried_again_and_a_push_reaches_the_pull_request(rig, repo, server):
    server.change(repo, {".loopkeeper/setup": 'echo "cannot log in with $GH_TOKEN $GH_TELEMETRY"; test -e fixed'})
    flow, profile = Flow(rig, repo), {"repositories": [repo], "git": {"branch": "agent/{number}-{title}"}}
    flow.configure(server.config | {"profiles": {"own": profile}})
    rig.github.open_issue(repo, 1)
    flow.send(rig.github.label(repo, 1))
    told = until(
        lambda: [c for c in rig.github.comments(repo, 1) if "needs you (SetupFailed)" in str(c)], "the comment"
    )
    assert "cannot log in with *** false" in str(told) and str(told).count("`/loop start`") == 1
    assert server.token not in str(rig.github.comments(repo, 1))
    server.change(repo, {"fixed": ""})
    flow.send(rig.github.comment(repo, 1, "/loop start"))
    flow.echo(1).wait_starts(1)

    head = server.pull_request(repo, 2, "proposed", branch="feature")
    git(server.path(repo), "branch", "a-twin", head)
    server.change(repo, {".loopkeeper/setup": ""})
    rig.github.open_pull(repo, 2, branch="feature", sha=head)
    flow.send(rig.github.comment(repo, 2, "/loop start"))
    flow.echo(2).wait_starts(1)
    start = flow.echo(2).starts[0]
    run(["sh", "-ec", "git commit -q --allow-empty -m Mine; git push -q"], start["env"], cwd=start["cwd"])
    assert git(server.path(repo), "log", "-1", "--format=%B", "feature").startswith(f"Mine\n\nCo-authored-by: {USER} <")
    assert git(server.path(repo), "rev-parse", "a-twin") == head

    rig.github.open_issue(repo, 3, title="Started by hand")
    assert (
        git(Echo(rig, f"{repo}#3").start().dir / "workspace", "branch", "--show-current") == "agent/3-started-by-hand"
    )


@pytest.mark.long
def test_with_permissions_edits_the_harness_starts_again_to_learn_its_new_branch(rig, repo, server):
    rig.configure(echo.config(**server.config, profiles={"own": {"repositories": [repo], "permissions": "edits"}}))
    item = Echo(rig, f"{repo}#1").start()
    merge(item, server, repo)
    item.send("more work")
    until(lambda: item.messages, "the message")
    assert (len(item.starts), len(item.messages)) == (2, 1) and "pid" in item.notes[1]
    assert (item.dir / "branch").read_text() == "loopkeeper/issue-1-2"
