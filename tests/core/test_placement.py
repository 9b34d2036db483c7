"""The real operator, with a second node whose agent is played by the test."""

import os
import signal
from datetime import UTC, datetime

import pytest

from loopkeeper_api import names, workitem
from loopkeeper_api.lease import Active, holdings
from tests.support import echo
from tests.support.echo import Echo, alive, condition, wait_message
from tests.support.waiting import until


def add_node(rig, name, holds=None):
    rig.api.create("nodes", {"metadata": {"name": name}})
    metadata = {
        "name": f"loopkeeper-{name}",
        "labels": {"loopkeeper.dev/component": "node-agent"},
        "annotations": {"loopkeeper.dev/node": name, "loopkeeper.dev/ready": "true"} | (holds or {}),
    }
    renewed = datetime.now(UTC).isoformat(timespec="microseconds")
    rig.api.create("leases", {"metadata": metadata, "spec": {"holderIdentity": "pod", "renewTime": renewed}})


def test_a_node_with_more_sessions_than_its_lease_can_name_is_still_heard(rig, repo):
    items = [workitem.parse(f"github:{repo}#{number}") for number in range(1, 6001)]
    active = {names.directory_name(item): Active(names.resource_name(item), names.tmux_name(item)) for item in items}
    add_node(rig, "crowded", holdings(active, list(active)))
    rig.wait_phase(rig.apply(f"{repo}#9999", nodeName="crowded"), "Starting")
    for number in (1, 2, 5000):  # the first two are named as running, and the last only as stored
        name = rig.apply(f"{repo}#{number}")
        assert until(lambda n=name: rig.session(n)["status"].get("nodeName"), "a node") == "crowded"


def test_full_node_makes_sessions_wait_oldest_first(rig, repo):
    rig.configure(echo.config(maxSessionsPerNode=1))
    first, second, third = (Echo(rig, f"{repo}#{n}", f"{name}-{repo[5:]}") for n, name in enumerate("zyx", 1))
    first.start()
    for waiting in (second, third):
        rig.apply(waiting.ref, waiting.name)
        assert "maxSessionsPerNode (1)" in waiting.wait_reason("NoCapacity")["message"]
    first.set_state("retained")
    second.wait_starts(1)
    assert third.status["phase"] == "Pending"
    rig.configure(echo.config(maxSessionsPerNode=2))
    third.wait_starts(1)


def test_suspended_session_takes_no_room_and_waits_for_some_to_wake(rig, repo):
    rig.configure(echo.config(maxSessionsPerNode=1))
    sleeper = Echo(rig, f"{repo}#1").start(restartPolicy="OnMessage")
    sleeper.send("exit 0")
    other = Echo(rig, f"{repo}#2").start()
    wait_message(rig, sleeper.send("wake up"), phase="Pending", reason="NodeFull")
    assert len(sleeper.starts) == 1
    other.set_state("killed")
    sleeper.wait_messages(["exit 0", "wake up"])


def test_sessions_spread_and_keep_off_a_cordoned_node(rig, repo):
    add_node(rig, "other")
    rig.wait_phase(rig.apply(f"{repo}#9", nodeName="other"), "Starting")
    names = [rig.apply(f"{repo}#{n}") for n in range(1, 4)]
    nodes = [until(lambda name=name: rig.session(name)["status"].get("nodeName"), "a node") for name in names]
    assert sorted(nodes) == ["local", "local", "other"]
    rig.kubectl("cordon", "local")
    on_local = names[nodes.index("local")]
    until(lambda: condition(rig.session(on_local), "NodeDraining").get("reason") == "Staying", "the condition")
    assert rig.wait_phase(rig.apply(f"{repo}#4"), "Starting")["status"]["nodeName"] == "other"


def test_session_on_a_silent_node_is_unknown_and_moves_only_when_the_node_is_out_of_service(rig, item):
    rig.kubectl("cordon", "local")
    add_node(rig, "other")
    rig.wait_phase(rig.apply(item.ref, harness="echo", nodeName=None), "Starting")
    until(lambda: item.status.get("nodeName") == "other", "the other node")
    rig.kubectl("uncordon", "local")
    rig.configure(echo.config(nodeSilentAfter="4s"))
    rig.wait_phase(item.name, "Unknown")
    wait_message(rig, item.send("kept for later"), phase="Pending", reason="SessionUnknown")
    assert (item.starts, item.status["nodeName"]) == ([], "other")
    rig.kubectl("taint", "node", "other", "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute")
    item.wait_messages(["kept for later"])


def test_agent_that_comes_back_clears_what_has_moved(rig, item):
    pid = item.start().pid
    add_node(rig, "other")
    os.kill(rig.pid("node-agent"), signal.SIGSTOP)
    rig.kubectl("delete", "node", "local")
    until(lambda: item.status.get("nodeName") == "other", "the move")
    assert until(lambda: item.events("session.moved"), "the event") == ["moved from node local to other"]
    assert alive(pid)
    rig.kill("node-agent")
    until(lambda: not alive(pid) and not rig.tmux_sessions(), "the old harness to be cleared")


def test_what_outlived_tmux_and_its_resource_while_the_agent_was_away_is_ended(rig, item):
    rig.configure(echo.config("--stubborn", clearOrphansAfter="1s"))
    start = item.start().starts[-1]
    os.kill(rig.pid("node-agent"), signal.SIGSTOP)
    rig.kubectl("delete", "wis", item.name)
    rig.tmux("kill-server")
    assert alive(start["orphan"])
    rig.kill("node-agent")
    until(lambda: not alive(start["orphan"]) and not alive(start["pid"]), "the session's processes to end")


def test_session_that_is_merely_missing_lasts_for_the_grace_period(rig, item):
    pid = item.start().pid
    os.kill(rig.pid("node-agent"), signal.SIGSTOP)
    rig.kubectl("delete", "wis", item.name)
    rig.kill("node-agent")
    Echo(rig, item.ref + "0").start()
    assert alive(pid)
    rig.configure(echo.config(clearOrphansAfter="100ms"))
    until(lambda: not alive(pid), "the orphan to be cleared")


def test_our_parts_carry_on_after_etcd_and_the_api_server_are_killed(rig, item):
    item.start()
    pids = {part: rig.pid(part) for part in ("operator", "receiver", "node-agent")}
    rig.kill("etcd")
    rig.kill("kube-apiserver")
    rig.wait_ready()
    item.send("after")
    item.wait_messages(["after"])
    Echo(rig, item.ref + "0").start()
    assert len(item.starts) == 1
    assert {part: rig.pid(part) for part in pids} == pids
    os.kill(pids["operator"], signal.SIGTERM)  # kopf has taken the signal over anew
    until(lambda: not alive(pids["operator"]), "the operator to end")


def test_with_the_api_server_away_the_agent_ends_nothing_and_still_respawns(rig, item):
    rig.configure(echo.config(clearOrphansAfter="100ms"))
    item.start()
    os.kill(server := rig.pid("kube-apiserver"), signal.SIGSTOP)
    try:
        os.kill(item.pid, signal.SIGKILL)
        until(lambda: len(item.starts) == 2, "the respawn")
    finally:
        os.kill(server, signal.SIGCONT)
    until(lambda: item.status["observed"]["restarts"] == 1, "the report")
    assert alive(item.pid)


@pytest.mark.long
def test_no_session_moves_because_the_api_server_was_away(rig, item):
    rig.configure(echo.config(nodeSilentAfter="8s", rescheduleAfter="1s"))
    item.start()
    os.kill(server := rig.pid("kube-apiserver"), signal.SIGSTOP)
    try:  # a request times out after 10 s, which is longer than both limits together
        until(lambda: any(line.get("event") == "lease.failed" for line in rig.log("node-agent")), "a failed renewal")
    finally:
        os.kill(server, signal.SIGCONT)
    renewals = set()
    until(lambda: renewals.add(rig.api.list("leases")[0]["spec"]["renewTime"]) or len(renewals) > 3, "renewals")
    assert (item.status["claim"], item.status["phase"], len(item.starts)) == (1, "Running", 1)
