"""What bubblewrap adds to a start, and its relay to a keystroke."""

import os
import statistics
import time
from collections.abc import Iterator

from bench.core import TRIVIAL, start
from bench.measure import Figure, cluster
from tests.support.echo import Echo
from tests.support.rig import Rig
from tests.support.terminal import Terminal

STARTS, KEYS = 20, 200
_KINDS = ("shared", "sandbox")


def run() -> Iterator[Figure]:
    with cluster({"harnesses": {"trivial": TRIVIAL}, "maxSessionsPerNode": 200}) as rig:
        starts: dict[str, list[float]] = {kind: [] for kind in _KINDS}
        for number in range(1, STARTS + 1):
            for kind in _KINDS:
                rig.configure({"isolation": kind})
                starts[kind].append(start(rig, f"octo/{kind}#{number}"))
        yield _added("to a start", starts, at_most=50)
        yield _added("to a keystroke's echo", _echoes(rig), at_most=2)


def _added(name: str, seconds: dict[str, list[float]], at_most: float) -> Figure:
    shared, sandbox = (statistics.median(seconds[kind]) * 1000 for kind in _KINDS)
    note = f"medians of {len(seconds['shared'])}: {sandbox:.2f} ms and {shared:.2f} ms"
    return Figure(f"a sandbox adds {name}", sandbox - shared, "ms", at_most, note=note)


def _echoes(rig: Rig) -> dict[str, list[float]]:
    """Through a real tmux client, to `cat` and back."""
    attach = {kind: ["tmux", "attach", "-t", f"={Echo(rig, f'octo/{kind}#1').tmux}"] for kind in _KINDS}
    times: dict[str, list[float]] = {kind: [] for kind in _KINDS}
    with Terminal(attach["shared"], rig.env) as shared, Terminal(attach["sandbox"], rig.env) as sandbox:
        for terminal in (shared, sandbox):
            terminal.wait_for("running")
        for _ in range(KEYS):
            for kind, terminal in zip(_KINDS, (shared, sandbox), strict=True):
                time.sleep(0.02)
                assert terminal.text  # reading it takes what is left of the last echo
                began = time.perf_counter()
                terminal.type("~")
                while b"~" not in os.read(terminal.descriptor, 65536):
                    pass
                times[kind].append(time.perf_counter() - began)
    return times
