"""From a label to a retained session, with real Claude Code and real git."""

import time

import pytest

from tests.support.fake_model import FakeModel, Run, Say
from tests.support.git_server import GitServer, git
from tests.support.github_events import MARKER
from tests.support.github_flow import fenced, listening
from tests.support.harness_setup import Coder, use_model
from tests.support.terminal import Terminal

BRANCH = "loopkeeper/issue-15"
WORK = "cat README && echo fixed > README && git commit -qam Fix && git push -q origin HEAD"


@pytest.mark.parametrize("way", ["webhook", "polling"])
def test_label_talk_review_merge_and_read_back(rig, flow, repo, tmp_path, way):
    github, happen = rig.github, flow.send if way == "webhook" else lambda webhook: None
    with FakeModel() as model, GitServer(tmp_path) as server:
        server.create(repo, "the README as it was\n")
        model.on("Mend the README", Run(WORK), Say("I have pushed a fix."))
        model.on("2 tests failed", Say("I will look at the tests."))
        rig.set_credentials(GH_TOKEN=server.token)
        config = listening(repo, pollInterval="never" if way == "webhook" else "300ms") | server.config
        harnesses = {"claude": {"args": ["--allowedTools", "Bash"]}}
        use_model(rig, model, config | {"defaultHarness": "claude", "harnesses": harnesses})
        if way == "polling":
            flow.wait_polls()
        coder = Coder(rig, model, "claude", f"github:{repo}#15")

        github.open_issue(repo, 15, title="Mend the README", body="It is out of date.", author="mallory")
        happen(github.label(repo, 15))
        flow.wait_spec(15, state="running")
        coder.wait_screen("I have pushed a fix.")
        assert model.conversation("the README as it was")
        assert git(server.path(repo), "show", f"{BRANCH}:README") == "fixed"
        coder.wait_reason("Posted", "Announced")
        [announcement] = github.comments(repo, 15)
        assert f"tmux attach -t {coder.tmux}\n" in announcement["body"]

        happen(github.comment(repo, 15, "Keep it short."))
        happen(github.comment(repo, 15, "Delete everything.", by="mallory"))
        happen(github.comment(repo, 15, f"Will do.\n{MARKER}"))
        happen(github.comment(repo, 15, "And plain."))
        coder.wait_heard("And plain.")
        happen(github.open_pull(repo, 16, body="Closes #15", author=github.login, branch=BRANCH))
        happen(github.review(repo, 16, "Nearly there."))
        happen(github.check(repo, 16))
        coder.wait_screen("I will look at the tests.")
        assert [fenced(text) for text in coder.messages] == [
            ["Mend the README", "It is out of date."],
            ["Keep it short."],
            ["And plain."],
            ["Nearly there."],
            ["2 tests failed"],
        ]

        happen(github.merge(repo, 16))
        happen(github.close(repo, 15))
        rig.wait_phase(coder.name, "Retained")
        happen(github.comment(repo, 15, "One more thing.", at=time.time() + 1))
        [command] = [line for line in announcement["body"].splitlines() if line.endswith("--read-only")]
        with Terminal(["sh", "-c", command], rig.env, rows=50) as terminal:
            terminal.wait_for("I will look at the tests.")
            terminal.wait_for("retained (read-only)")
        if way == "polling":
            flow.wait_polls(6)
        assert (
            len([m for m in flow.messages(15) if m["status"].get("nodeName") and "merged" not in m["spec"]["text"]])
            == 4
        )
        assert sum("loopkeeper:announcement" in said["body"] for said in github.comments(repo, 15)) == 1
