"""What keeps a session from working, from the real agent to the item."""

import pytest

from tests.support import echo
from tests.support.git_server import GitServer
from tests.support.github_flow import Flow, listening
from tests.support.simulated_agent import posted
from tests.support.waiting import until


@pytest.mark.long
def test_each_obstacle_is_said_on_its_item_once(rig, flow, repo, tmp_path):
    github, gone, queued = rig.github, Flow(rig, f"{repo}-gone"), Flow(rig, f"{repo}-queued")

    def said(flow, number, kind):
        return posted(github.comments(flow.repo, number), kind)

    with GitServer(tmp_path) as server:
        for name in (repo, queued.repo):
            server.create(name)
        server.pull_request(repo, 2, "theirs")
        rig.set_credentials(GH_TOKEN=server.token)
        rig.configure(
            echo.config(
                **listening("octo/*") | server.config,
                backoff={"initial": "100ms", "max": "1s"},
                harnesses={"broken": {"kind": "command", "command": ["false"]}},
                profiles={"small": {"repositories": [queued.repo], "maxSessions": 1}},
            )
        )
        flow.send(github.label(queued.repo, 1))
        queued.echo(1).wait_starts(1)
        flow.send(github.label(queued.repo, 2))
        flow.send(github.label(gone.repo, 1))
        github.open_pull(repo, 2, fork="mallory/fork")
        flow.send(github.label(repo, 2))
        flow.send(github.label(repo, 3, "loopkeeper:claude"))
        flow.send(github.label(repo, 4, "loopkeeper:broken"))

        stuck = {"CheckoutFailed": (gone, 1), "ForkRefused": (flow, 2), "CredentialsMissing": (flow, 3)}
        stuck["CrashLoop"] = flow, 4
        until(lambda: all(said(*item, "failure") for item in stuck.values()), "the failures")
        rig.kill("node-agent")
        until(lambda: "<b>Queued</b>" in str(said(queued, 2, "announcement")), "the reason for the wait")
        for reason, item in stuck.items():
            until(lambda item=item: "<b>NeedsYou</b>" in str(said(*item, "announcement")), f"the status of {reason}")
            [failure] = said(*item, "failure")
            assert failure.startswith(f"@alice The session needs you ({reason})")
        assert len(github.comments(queued.repo, 2)) == 1
