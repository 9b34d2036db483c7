"""Which resource gets which tmux session, and that no two get in each other's way."""

from tests.support import echo
from tests.support.echo import Echo, alive
from tests.support.waiting import until


def test_similar_items_never_affect_each_other(rig, repo):
    rig.configure(echo.config())
    tag = repo.split("/")[1]
    refs = [f"{repo}#1", f"{repo}#15", f"{tag}/foo.bar#1", f"{tag}/foo_bar#1", f"{tag}-b/c#1", f"{tag}/b-c#1"]
    for ref in refs:
        rig.apply(ref)
    items = [Echo(rig, ref) for ref in refs]
    for item in items:
        item.wait_starts(1)
        item.send(f"for {item.ref}")
    assert sorted(item.tmux for item in items) == sorted(rig.tmux_sessions())
    assert {f"loop-github-{tag}-foo_bar-1", f"loop-github-{tag}-b-c-1"} < set(rig.tmux_sessions())
    for item in items:
        item.wait_messages([f"for {item.ref}"])
    for item in items[::2]:
        item.set_state("killed")
    assert [alive(item.pid) for item in items] == [False, True] * 3
    assert sorted(rig.tmux_sessions()) == sorted(item.tmux for item in items[1::2])


def test_odd_but_real_repository_names_run(rig):
    names = {
        "a/.github#1": "loop-github-a-_github-1",
        "user_corp/-#2": "loop-github-user_corp---2",
        "https://GHE.corp.io/Octo/r/pull/1/files": "loop-github-ghe_corp_io-Octo-r-1",
        "jira:PROJ-7": "loop-jira-PROJ-7",
        f"{'o' * 39}/{'r' * 100}#999999": f"loop-github-{'o' * 39}-{'r' * 100}-999999",
    }
    for resource in [rig.apply(ref) for ref in names]:
        rig.wait_phase(resource, "Running")
    assert sorted(rig.tmux_sessions()) == sorted(names.values())


def test_second_resource_conflicts_until_the_first_stops_and_then_takes_its_name(rig, item):
    first_pid, name = item.start().pid, item.tmux
    second = Echo(rig, item.ref.upper(), "second")
    rig.apply(second.ref, second.name)
    assert item.name in second.wait_reason("Conflict")["message"]
    assert (second.status["phase"], len(item.starts)) == ("Failed", 1)

    item.set_state("retained")
    rig.wait_phase("second", "Running")
    second.wait_starts(2)
    assert not alive(first_pid)
    assert (second.tmux, rig.tmux_sessions(), rig.pane_pid(name)) == (name, [name], second.pid)
    assert f"hello from {first_pid}" in item.transcript
    item.wait_reason("Superseded")
    assert "agentPod" not in item.status

    rig.patch(item.name, state="running")
    item.wait_reason("Conflict")
    rig.kubectl("delete", "wis", item.name)
    second.send("still mine")
    second.wait_messages(["still mine"])
    assert len(second.starts) == 2


def test_session_made_by_hand_is_never_touched(rig, item, repo):
    name = f"loop-github-{repo.replace('/', '-')}-15"
    rig.tmux("new-session", "-d", "-s", name, "cat")
    theirs = rig.pane_pid(name)
    rig.apply(item.ref)
    assert name in item.wait_reason("NameTaken")["message"]
    assert (item.status["phase"], item.status["announced"], item.status.get("agentPod")) == ("Failed", False, None)
    item.set_state("killed")
    assert (rig.pane_pid(name), alive(theirs)) == (theirs, True)

    rig.patch(item.name, state="running")
    item.wait_reason("NameTaken")
    rig.tmux("rename-session", "-t", f"={name}", "mine")
    assert item.wait_starts(1) != theirs
    assert rig.pane_pid("mine") == theirs


def test_deleting_and_applying_again_at_once_gives_a_new_harness(rig, item):
    first = item.start().pid
    rig.api.delete("workitemsessions", item.name)
    item.start()
    assert not alive(first)
    until(lambda: rig.pane_pid(item.tmux) == item.pid, "the new harness")
