"""10,000 resources over 100 simulated agents, against the real operator and API server."""

import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from bench.bare_client import BareClient
from bench.measure import Figure, cluster, cpu_seconds, idle_figures, peak_mb, wait_for_phase, writes
from loopkeeper_cli.local.directory import NAMESPACE, NODE
from tests.support import echo
from tests.support.rig import Rig
from tests.support.waiting import until

_AGENTS = 100
_COUNT, _ROUNDS, _RESTARTS = 10_000, 4, 3
_PARTS = ("kube-apiserver", "etcd", "operator", "receiver")


def run() -> Iterator[Figure]:
    with simulated() as (rig, item):
        rushes, bare = Rushes(rig, item), BareClient(rig, item.status)
        floor = 0.0
        for _ in range(_ROUNDS):
            rushes.add(_COUNT // _ROUNDS)
            floor += bare.rush(_COUNT // _ROUNDS)
        yield from rushes.figures(at_most=120)
        ratio, note = sum(rushes.times) / floor, f"which take {floor:.0f} s"
        yield Figure("  that time / the same writes by a bare client", ratio, "x", at_most=1.3, note=note)
        yield from idle_figures(rig, ("operator", "receiver"))
        yield from rushes.restarts(_RESTARTS, at_most=5)


@contextmanager
def simulated(count: int = _COUNT) -> Iterator[tuple[Rig, echo.Echo]]:
    """With room for `count` sessions. One more is real, and on the real agent, which takes no more."""
    with cluster(echo.config(maxSessionsPerNode=count // _AGENTS + 1, announce={"enabled": False})) as rig:
        item = echo.Echo(rig, "octo/talk#1").start()
        rig.kubectl("cordon", NODE)
        env = rig.env | {"LOOPKEEPER_NAMESPACE": NAMESPACE}
        with subprocess.Popen([sys.executable, "-m", "bench.simulated_agents", str(_AGENTS)], env=env) as agents:
            try:
                until(lambda: len(rig.api.list("leases")) > _AGENTS, "the simulated agents")
                yield rig, item
            finally:
                agents.kill()


def fill(rig: Rig, repo: str, count: int, before: int = 0) -> None:
    """`before` is how many there are already."""
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: rig.apply(f"octo/{repo}#{before + number}"), range(1, count + 1)))
    wait_for_phase(rig, "Running", before + count + 1)


class Rushes:
    """During each, the real session gets a message every half second."""

    def __init__(self, rig: Rig, item: echo.Echo) -> None:
        self.times: list[float] = []
        self._rig, self._item, self._count = rig, item, 0
        self._sent: list[float] = []
        self._cpu: Counter[str] = Counter()
        self._empty_mb = peak_mb(rig.pid("operator"))

    def add(self, count: int) -> None:
        rig, began = self._rig, time.monotonic()
        self._cpu.subtract({part: cpu_seconds(rig.pid(part)) for part in _PARTS})
        with ThreadPoolExecutor(1) as pool:
            filling = pool.submit(fill, rig, "rush", count, self._count)
            while not filling.done():
                self._sent.append(time.monotonic())
                self._item.send("hello")
                time.sleep(0.5)
            filling.result()
        self.times.append(time.monotonic() - began)
        self._cpu.update({part: cpu_seconds(rig.pid(part)) for part in _PARTS})
        self._count += count

    def figures(self, at_most: float | None = None) -> Iterator[Figure]:
        cpu = ", ".join(f"{part} {seconds:.0f}" for part, seconds in self._cpu.items())
        yield Figure(f"{self._count:,} placed and Ready", sum(self.times), "s", at_most, note=f"CPU seconds: {cpu}")
        yield Figure(f"  the last of {len(self.times)} rushes / the first", self.times[-1] / self.times[0], "x", 1.2)
        for part in ("operator", "receiver", "kube-apiserver"):
            yield Figure(f"peak memory: {part}", peak_mb(self._rig.pid(part)), "MB")
        self._item.wait_messages(["hello"] * len(self._sent))
        waits = sorted(note["at"] - at for note, at in zip(self._item.notes[1:], self._sent, strict=True))
        note = f"of {len(waits)}; median {waits[len(waits) // 2] * 1000:.0f}"
        yield Figure("slowest message meanwhile", waits[-1] * 1000, "ms", at_most=1000, note=note)

    def restarts(self, count: int, at_most: float | None = None) -> Iterator[Figure]:
        rig, before, times = self._rig, writes(self._rig), []
        for number in range(1, count + 1):
            began = time.monotonic()
            rig.kill("operator")
            rig.wait_phase(rig.apply(f"octo/late#{number}"), "Running", timeout=300)
            times.append(time.monotonic() - began)
            time.sleep(self._count / 1500)  # for it to go through all the others
        note = f"median of {count}; worst {max(times):.1f}"
        yield Figure("operator killed to a new session Running", statistics.median(times), "s", at_most, note=note)
        own = 4 * count  # a new session's: created, placed, observed, Ready
        yield Figure("writes caused by a restart", writes(rig) - before - own, "", at_most=0)
        peak = peak_mb(rig.pid("operator"))
        note = f"its peak is {peak:.0f} MB, and {self._empty_mb:.0f} with one session"
        each = (peak - self._empty_mb) * 1000 / self._count
        yield Figure("operator memory for a session, at a restart", each, "kB", at_most=8, note=note)
