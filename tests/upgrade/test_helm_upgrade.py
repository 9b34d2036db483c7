"""`make e2e-upgrade`: from the chart and the images of the latest release, and back."""

import os
import re

import pytest

from tests.e2e import images
from tests.e2e.cluster import running_cluster
from tests.e2e.release import Release, until
from tests.support.fake_github import FakeGitHub
from tests.support.fake_model import FakeModel, Hold, Say
from tests.support.github_events import USER
from tests.support.harness_setup import CARRY_ON, model_credentials
from tests.support.release import KINDS, LATEST, install_release

REPO = "octo/repo"


@pytest.mark.timeout(2400)
def test_turns_go_on_through_an_upgrade_and_a_rollback(tmp_path):
    old_programs, source = install_release(LATEST, tmp_path / "old"), tmp_path / "old/source"
    with (
        running_cluster(tmp_path / "home", source) as cluster,
        FakeGitHub(cluster.host_address) as github,
        FakeModel(cluster.host_address) as model,
    ):
        github.repo(REPO)
        forge = {"apiUrl": github.url, "repositories": [REPO], "authorizedUsers": [USER], "pollInterval": "2s"}
        env = cluster.env | {"PATH": f"{old_programs}{os.pathsep}{cluster.env['PATH']}"}  # the old `kubectl loop`
        release = Release(env, "agents", {"config": {"github": forge, "workspace": {"checkout": False}}})
        release.create_namespace()
        release.set_secret("loopkeeper-github", token=github.token)
        release.set_secret("loopkeeper-harness", **model_credentials(model))
        release.upgrade({"image": {"tag": images.EARLIER}}, chart=source / "charts/loopkeeper")
        release.wait_ready()
        sessions = {kind: release.start(f"{REPO}#{n}", harness=kind) for n, kind in enumerate(KINDS, 1)}
        for session in sessions.values():
            session.wait("Running", announced=True)
        pids, said = [session.pid for session in sessions.values()], {kind: [] for kind in KINDS}

        def in_mid_turn(step, change):
            turns = {kind: Hold(then=Say(f"The end of the {step}.")) for kind in KINDS}
            for number, (kind, turn) in enumerate(turns.items(), 1):
                said[kind] += [f"{kind}: before the {step}", f"{kind}: after the {step}"]
                model.on(said[kind][-2], turn)
                github.comment(REPO, number, said[kind][-2])
                until(turn.reached.is_set, f"{kind}'s turn")
            change()
            release.wait_ready(but="session-host")
            for kind, session in sessions.items():
                turns[kind].release()
                release.loop("send", session.ref, said[kind][-1], "--wait")
                request = session.wait_heard(model, said[kind][-1])
                assert (
                    re.findall(rf"{kind}: \w+ the \w+", request.heard) == said[kind] and CARRY_ON not in request.heard
                )
                assert ("model", f"The end of the {step}.") in request.entries
                session.wait_delivered(len(said[kind]))
                assert session.wait("Running")["observed"]["restarts"] == 0
            assert [session.pid for session in sessions.values()] == pids
            assert len(re.findall(r"#\d +(Idle|Busy) ", release.loop("list").stdout)) == len(sessions)

        def kinds_posted():
            bodies = [comment["body"] for number in (1, 2) for comment in github.comments(REPO, number)]
            return sorted(kind for body in bodies for kind in re.findall(r"<!-- loopkeeper:(\w+) ", body))

        in_mid_turn("upgrade", release.upgrade)
        for number, kind in enumerate(KINDS, 1):  # a comment that the old release has read gets no reply
            said[kind].append(f"{kind}: about the upgrade")
            github.comment(REPO, number, said[kind][-1])
        posted = ["announcement"] * 2 + ["reply"] * 2
        until(lambda: kinds_posted() == posted, lambda: f"one reply each: {kinds_posted()}")
        in_mid_turn("rollback", lambda: release.helm("rollback", "loopkeeper", "1"))
        assert kinds_posted() == posted
