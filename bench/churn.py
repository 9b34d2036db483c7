"""Memory while sessions come and go, on the real agent with real tmux sessions."""

import time
from collections.abc import Iterator

from bench.measure import Figure, cluster, resident_mb
from tests.support.rig import SESSIONS
from tests.support.waiting import until

_AT_ONCE, _CYCLES = 100, 10_000
_PARTS = ("operator", "node-agent", "session-host", "receiver")


def run() -> Iterator[Figure]:
    harnesses = {"shell": {"command": ["cat"]}}
    with cluster({"harnesses": harnesses, "maxSessionsPerNode": _AT_ONCE, "announce": {"enabled": False}}) as rig:
        levels: dict[str, list[float]] = {part: [] for part in _PARTS}
        for done in range(_AT_ONCE, _CYCLES + 1, _AT_ONCE):
            for number in range(_AT_ONCE):
                rig.apply(f"octo/repo#{done - number}")
            until(lambda: len(rig.tmux_sessions()) == _AT_ONCE or time.sleep(0.2), "the sessions", 300)
            rig.api.delete(SESSIONS)
            until(lambda: not rig.tmux_sessions() or time.sleep(0.2), "the sessions to be cleared", 300)
            if done % 1000 == 0:
                for part in _PARTS:
                    levels[part].append(resident_mb(rig.pid(part)))
                print(
                    f"    after {done:,}:",
                    ", ".join(f"{part} {mb[-1]:.0f} MB" for part, mb in levels.items()),
                    flush=True,
                )
        for part, mb in levels.items():
            yield Figure(f"{part} memory after {_CYCLES:,} create-and-delete cycles / 1,000", mb[-1] / mb[0], "x")
