"""The command line: how long a user waits for `--help`, a long list and a long transcript."""

import time

from bench.measure import Figure, cluster, median_ms
from tests.support.rig import SESSIONS, Rig
from tests.support.waiting import until

_SESSIONS = 1000
_LINES = 200_000


def _times(rig: Rig, count: int, lines: int, *args: str) -> list[float]:
    seconds = []
    for _ in range(count + 1):
        start = time.monotonic()
        printed = rig.loop(*args).stdout.count("\n")
        seconds.append(time.monotonic() - start)
        assert printed >= lines, f"kubectl loop {args} printed {printed} lines"
    return seconds[1:]  # the first fills the caches


def run() -> list[Figure]:
    script = f"seq -f '\033[32m%g\033[0m a line of a build log, of about the usual length' {_LINES}; exec sleep 600"
    harnesses = {"talk": {"kind": "command", "command": ["sh", "-c", script]}}
    with cluster({"harnesses": harnesses, "maxSessionsPerNode": 1}) as rig:
        figures = [median_ms("kubectl loop --help", _times(rig, 20, 10, "--help"), at_most=200)]

        talker = rig.wait_phase(rig.apply("octo/repo#1", harness="talk"), "Running")["status"]["tmuxSession"]
        until(lambda: str(_LINES) in rig.tmux("capture-pane", "-p", "-t", f"={talker}:").stdout, "the last line")
        figures.append(median_ms(f"kubectl loop logs, {_LINES:,} lines", _times(rig, 5, _LINES, "logs", "octo/repo#1")))

        # The node is full, so these wait. Each still has a status with its conditions.
        for number in range(2, _SESSIONS + 1):
            rig.apply(f"octo/repo#{number}")
        until(lambda: all(body["status"].get("conditions") for body in rig.api.list(SESSIONS)), "each status", 300)
        listing = _times(rig, 10, _SESSIONS, "list")
        return [*figures, median_ms(f"kubectl loop list, {_SESSIONS:,} sessions", listing, at_most=1500)]
