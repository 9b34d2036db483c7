"""1,000 and 10,000 resources over 100 simulated agents, against the real operator and API server."""

import subprocess
import sys
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from bench.measure import Figure, cluster, cpu_seconds, idle_figures, peak_mb, wait_for_phase, writes
from loopkeeper_cli.local.directory import NAMESPACE, NODE
from tests.support import echo
from tests.support.rig import Rig
from tests.support.waiting import until

_AGENTS = 100
_PARTS = ("kube-apiserver", "etcd", "operator", "receiver")


def run() -> Iterator[Figure]:
    with simulated() as (rig, item):
        small = yield from _rush(rig, item, 1000)
    with simulated() as (rig, item):
        large = yield from _rush(rig, item, 10_000)
        for name, before, after in zip(("time", "operator memory"), small, large, strict=True):
            yield Figure(f"{name} at 10,000 / at 1,000", after / before, "x", at_most=12)
        yield from idle_figures(rig, ("operator", "receiver"))
        before, began = writes(rig), time.monotonic()
        rig.kill("operator")
        rig.wait_ready()
        rig.wait_phase(rig.apply("octo/late#1"), "Running", timeout=300)  # behind all the others in the queue
        yield Figure("operator killed to a new session Running", time.monotonic() - began, "s")
        time.sleep(10)
        own = 4  # the new session's: created, placed, observed, Ready
        yield Figure("writes caused by that restart", writes(rig) - before - own, "", at_most=0)
        yield Figure("operator peak memory after the restart", peak_mb(rig.pid("operator")), "MB", at_most=500)


@contextmanager
def simulated() -> Iterator[tuple[Rig, echo.Echo]]:
    """With one real session, on the real agent, which takes no more."""
    with cluster(echo.config(maxSessionsPerNode=101, announce={"enabled": False})) as rig:
        item = echo.Echo(rig, "octo/talk#1").start()
        rig.kubectl("cordon", NODE)
        env = rig.env | {"LOOPKEEPER_NAMESPACE": NAMESPACE}
        with subprocess.Popen([sys.executable, "-m", "bench.simulated_agents", str(_AGENTS)], env=env) as agents:
            try:
                until(lambda: len(rig.api.list("leases")) > _AGENTS, "the simulated agents")
                yield rig, item
            finally:
                agents.kill()


def fill(rig: Rig, repo: str, count: int) -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: rig.apply(f"octo/{repo}#{number}"), range(1, count + 1)))
    wait_for_phase(rig, "Running", count + 1)


def _rush(rig: Rig, item: echo.Echo, count: int) -> Generator[Figure, None, tuple[float, float]]:
    large, sent = count > 1000, []
    used = {part: cpu_seconds(rig.pid(part)) for part in _PARTS}
    with ThreadPoolExecutor(1) as pool:
        began, filling = time.monotonic(), pool.submit(fill, rig, "rush", count)
        while not filling.done():
            sent.append(time.monotonic())
            item.send("hello")
            time.sleep(0.5)
        took = time.monotonic() - began
        filling.result()
    cpu = ", ".join(f"{part} {cpu_seconds(rig.pid(part)) - before:.0f}" for part, before in used.items())
    yield Figure(f"{count:,} placed and Ready", took, "s", 120 if large else None, note=f"CPU seconds: {cpu}")
    memory = peak_mb(rig.pid("operator"))
    yield Figure(f"operator peak memory at {count:,}", memory, "MB", 500 if large else None)
    item.wait_messages(["hello"] * len(sent))
    waits = sorted(note["at"] - at for note, at in zip(item.notes[1:], sent, strict=True))
    note = f"of {len(waits)}; median {waits[len(waits) // 2] * 1000:.0f}"
    yield Figure(f"slowest message during the rush of {count:,}", waits[-1] * 1000, "ms", at_most=1000, note=note)
    return took, memory
