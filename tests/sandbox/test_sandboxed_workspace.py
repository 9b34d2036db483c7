"""The checkout, the set-up, caches and pushes of a session in a sandbox."""

from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from tests.support.browser import served
from tests.support.git_server import git
from tests.support.sandboxed import processes_in_sandbox


def test_a_session_is_set_up_in_its_sandbox_shares_caches_and_pushes_only_its_branch(shells, server, repo):
    setup = "echo preparing $(id -u); echo >>~/.cache/tool/uses; echo MADE=by the set-up >>$LOOPKEEPER_ENV"
    shells.configure(server.config, {"setup": setup, "caches": [".cache/tool"]})
    first = shells[1].start()
    assert first.observed["isolation"] == "sandbox"
    assert first.run("echo $MADE") == "by the set-up"
    assert "preparing" in shells.rig.loop("logs", first.name).stdout

    first.run("echo more >>README; git commit -qam More; git push -q")
    assert git(server.path(repo), "log", "-1", "--format=%an: %s", "loopkeeper/issue-1") == "loopkeeper: More"
    for target in ("trunk", "loopkeeper/issue-2"):
        refused = first.attempt(f"git push origin HEAD:{target}")
        assert refused.code and "loopkeeper/issue-1" in refused.out
    assert git(server.path(repo), "rev-list", "--count", "trunk") == "1"
    assert first.run("find .git -type f -links +1") == ""

    assert shells[2].start().run("wc -l <~/.cache/tool/uses") == "2"


def test_the_change_is_read_from_outside_after_the_sandbox_has_ended(rig, shells, server):
    shells.configure(server.config)
    session = shells[1].start()
    session.run("echo changed >README; echo new >added")
    session.set_state("killed")
    session.wait(lambda: session.observed.get("work", {}).get("files") == 2, "its change to be measured")
    session.wait(lambda: not processes_in_sandbox(session), "the sandbox to end")
    with served(rig.env) as (address,):
        board = build_opener(HTTPCookieProcessor, ProxyHandler({}))
        page = board.open(address.replace("/?", f"/sessions/{session.name}/diff?")).read().decode()
    assert all(line in page for line in ("-hello", "+changed", "+new"))
