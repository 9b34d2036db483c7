"""Latency of a start, a respawn and a message, and memory at 100 sessions."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack

from bench.measure import SETTLE, Figure, cluster, median_ms, resident_mb
from tests.support import echo
from tests.support.rig import Rig
from tests.support.terminal import Terminal
from tests.support.waiting import until

TRIVIAL = {"kind": "command", "command": ["bash", "-c", "echo $EPOCHREALTIME $$ >>~/starts; exec cat"]}
_TRIALS = 40


def run() -> Iterator[Figure]:
    with cluster(echo.config(harnesses={"trivial": TRIVIAL}, maxSessionsPerNode=200)) as rig:
        refs = [f"octo/repo#{number}" for number in range(1, 100)]
        starts = [start(rig, ref) for ref in refs]
        yield median_ms("resource created to harness started", starts, at_most=45)
        with ExitStack() as people:
            for ref in refs[-3:]:
                attach = ["tmux", "attach", "-t", f"={echo.Echo(rig, ref).tmux}"]
                people.enter_context(Terminal(attach, rig.env)).wait_for("running")
            respawns = [_respawn(rig, ref) for ref in refs[-_TRIALS:]]
        yield median_ms("harness killed to harness started, three clients attached", respawns, at_most=20)
        item = echo.Echo(rig, "octo/repo#100").start()
        yield median_ms("message created to bytes at the harness", [_say(item) for _ in range(_TRIALS)], at_most=35)
        for part, limit in (("operator", 120), ("node-agent", 120), ("session-host", None), ("receiver", None)):
            yield Figure(f"{part} memory with 100 sessions", resident_mb(rig.pid(part)), "MB", limit, note="resident")


def _starts(rig: Rig, ref: str) -> list[list[str]]:
    file = rig.session_dir(ref) / "home/starts"
    return [line.split() for line in file.read_text().split("\n")[:-1]] if file.exists() else []


def _nth_start(rig: Rig, ref: str, number: int) -> float:
    time.sleep(SETTLE)
    return float(until(lambda: _starts(rig, ref)[number:], f"a start of {ref}")[0][0])


def start(rig: Rig, ref: str) -> float:
    began = time.time()
    rig.apply(ref, harness="trivial")
    return _nth_start(rig, ref, 0) - began


def _respawn(rig: Rig, ref: str) -> float:
    pid, began = int(_starts(rig, ref)[0][1]), time.time()
    os.kill(pid, signal.SIGKILL)
    return _nth_start(rig, ref, 1) - began


def _say(item: echo.Echo) -> float:
    known, began = len(item.notes), time.monotonic()
    item.send("hello")
    time.sleep(SETTLE)
    return float(until(lambda: item.notes[known:], "the message")[0]["at"]) - began
