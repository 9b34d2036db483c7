"""The config of docs/github.md, whose `permissions: edits` must be enough for a pull request."""

import os
import re
from pathlib import Path

import pytest
import yaml

from tests.support.fake_model import Run, Say, Write
from tests.support.git_server import git
from tests.support.github_events import USER
from tests.support.github_for_gh import GitHubForGh
from tests.support.harness_setup import harness_config
from tests.support.phone import BRANCH, NUMBER
from tests.support.programs import GH, conda_bin

GUIDE = (Path(__file__).parents[2] / "docs/github.md").read_text()
HOST = "github.localhost"  # the one that gh speaks plain HTTP to
BODY = f"Mends it.\n\nCloses #{NUMBER}"


@pytest.fixture
def gh_server(phone, repo, tmp_path):
    """What the real gh reaches, when it is run from `tmp_path/bin`."""
    with GitHubForGh(phone.server.token, HOST) as server:
        server.add(repo, NUMBER, "Add the notes")
        (script := tmp_path / "bin/gh").parent.mkdir()
        script.write_text(f'#!/bin/sh\nHTTP_PROXY={server.url} GH_REPO={HOST}/{repo} exec {conda_bin(GH)}/gh "$@"\n')
        script.chmod(0o755)
        yield server


def as_written(kind, text):
    """Claude Code is told by its makers to pass texts in a here-document."""
    return f"\"$(cat <<'EOF'\n{text}\nEOF\n)\"" if kind == "claude" else f"'{text}'"


def test_following_the_guide_ends_in_a_pull_request_and_anything_else_asks(
    model, coder, phone, gh_server, repo, tmp_path
):
    text = re.search(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)[1].replace("octo/repo", repo).replace("octocat", USER)
    config = yaml.safe_load(text) | {"prices": coder.prices}
    path = os.pathsep.join([str(tmp_path / "bin"), harness_config(coder.kind)["env"]["PATH"]])
    phone.configure(config, **config["harnesses"]["claude"], model=coder.model_name, env={"PATH": path})
    model.on(
        "Add the notes",
        Write(str(coder.dir / "workspace/NOTES"), "noted\n"),
        Run("git status"),
        Run(f"git add NOTES && git commit -m {as_written(coder.kind, 'Note it')}"),
        Run("git push -u origin HEAD"),
        Run(f"gh pr create --head {BRANCH} --title Notes --body {as_written(coder.kind, BODY)}"),
        Say("I have opened it."),
    )
    phone.hand_over("Add the notes")
    coder.wait(lambda: phone.posted("reply") or phone.posted("question"), "the end of the turn")
    assert phone.posted("question") == []
    assert "open a pull request" in model.requests[0].heard
    assert git(phone.server.path(repo), "show", f"{BRANCH}:NOTES") == "noted"
    assert f"/{repo}/pull/16" in model.tool_results[-1]
    pull = gh_server.nodes[f"PullRequest_{repo}_16"]
    [agent] = config["github"]["agentUsers"]
    phone.flow.send(phone.github.open_pull(repo, 16, body=pull["body"], author=agent, branch=pull["headRefName"]))
    phone.wait_stage("InReview")
    phone.wait_for("announcement", "#16", "1 commit", "Cost: $")

    beyond = [
        "git push --force origin HEAD",
        "git push origin HEAD:trunk",
        "git switch trunk && git push",
        "gh pr create --fill --repo octo/other",
        "gh pr merge 16",
    ]
    model.on("Go further", *map(Run, beyond))
    phone.say("Go further")
    for command in beyond:
        coder.reply(coder.wait_question(command), "deny")
    assert gh_server.changes == ["createPullRequest"]
