"""1,000 real tmux sessions on one agent: running, idle, then suspended."""

import contextlib
import time
from collections.abc import Iterator

import psutil

from bench.measure import Figure, cluster, idle_figures, wait_for_phase
from tests.support import echo
from tests.support.rig import Rig
from tests.support.waiting import until

_COUNT = 1000
_CAT = {"kind": "command", "command": ["cat"]}


def run() -> Iterator[Figure]:
    config = echo.config(harnesses={"cat": _CAT}, maxSessionsPerNode=_COUNT + 1, announce={"enabled": False})
    with cluster(config) as rig:
        item, began = echo.Echo(rig, "octo/talk#1").start(), time.monotonic()
        for number in range(1, _COUNT + 1):
            rig.apply(f"octo/repo#{number}", harness="cat", restartPolicy="OnMessage")
        wait_for_phase(rig, "Running", _COUNT + 1)
        yield Figure("1,000 real sessions created and Running", time.monotonic() - began, "s")
        began = time.monotonic()
        item.send("hello")
        item.wait_messages(["hello"])
        yield Figure("a message among them", (item.notes[-1]["at"] - began) * 1000, "ms", at_most=1000)
        yield from idle_figures(rig, ("operator", "node-agent", "session-host"))
        yield Figure("node memory with 1,000 running `cat`", _node_mb(rig), "MB", note="proportional set size")
        rig.patch(item.name, state="killed")

        for pid in rig.tmux("list-panes", "-a", "-F", "#{?@loopkeeper_item,#{pane_pid},}").stdout.split():
            if int(pid) != item.pid:
                psutil.Process(int(pid)).terminate()
        wait_for_phase(rig, "Suspended", _COUNT)
        until(lambda: len(_node_processes(rig)) < 10, "the recorders to end", 120)
        note = "agent, host helper and tmux; proportional set size"
        yield Figure("node memory with 1,000 suspended", _node_mb(rig), "MB", at_most=300, note=note)


def _node_processes(rig: Rig) -> set[psutil.Process]:
    tmux = int(rig.tmux("display-message", "-p", "#{pid}").stdout)
    roots = [psutil.Process(pid) for pid in (rig.pid("node-agent"), rig.pid("session-host"), tmux)]
    return {process for root in roots for process in (root, *root.children(recursive=True))}


def _node_mb(rig: Rig) -> float:
    total = 0.0
    for process in _node_processes(rig):
        with contextlib.suppress(psutil.NoSuchProcess):  # such as a tmux client of the agent's
            total += process.memory_full_info().pss
    return total / 1e6
