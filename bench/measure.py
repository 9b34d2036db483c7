"""What the benches share: a figure, and ways to take one."""

import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

import psutil
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from tests.support.rig import MESSAGES, SESSIONS, Rig
from tests.support.waiting import until

SETTLE = 0.4  # seconds between trials, in which the bench takes no CPU from what it measures
_READS = ("GET", "LIST", "WATCH")


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""

    @property
    def goal(self) -> str:
        if self.at_most is not None:
            return f"at most {self.at_most:g}"
        return "" if self.at_least is None else f"at least {self.at_least:g}"

    @property
    def missed(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        return too_high or (self.at_least is not None and self.value < self.at_least)


def median_ms(name: str, seconds: Sequence[float], at_most: float | None = None) -> Figure:
    note = f"median of {len(seconds)}; worst {max(seconds) * 1000:.0f}"
    return Figure(name, statistics.median(seconds) * 1000, "ms", at_most, note=note)


def resident_mb(pid: int) -> float:
    return float(psutil.Process(pid).memory_info().rss) / 1e6


def peak_mb(pid: int) -> float:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return float(times.user + times.system)


def _samples(metrics: str, name: str) -> list[Sample]:
    lines = "\n".join(line for line in metrics.splitlines() if line.startswith(f"{name}{{"))
    return [sample for family in text_string_to_metric_families(lines) for sample in family.samples]


def metric(rig: Rig, part: str, name: str, **labels: str) -> float:
    with urlopen(rig.metrics_url(part)) as reply:
        return sum(s.value for s in _samples(reply.read().decode(), name) if labels.items() <= s.labels.items())


def wait_for_phase(rig: Rig, phase: str, count: int) -> None:
    """By the operator's gauge: listing thousands of resources again and again would be a load of its own."""

    def reached() -> bool:
        time.sleep(0.2)
        return metric(rig, "operator", "loopkeeper_sessions", phase=phase) == count

    until(reached, f"{count} sessions to be {phase}", timeout=1200)


def writes(rig: Rig) -> float:
    """The API server's own count of requests to change our resources, an Event, a ConfigMap or a Node."""
    samples = _samples(rig.kubectl("get", "--raw", "/metrics").stdout, "apiserver_request_total")
    ours = (SESSIONS, MESSAGES, "events", "configmaps", "nodes")
    return sum(s.value for s in samples if s.labels["resource"] in ours and s.labels["verb"] not in _READS)


def idle_figures(rig: Rig, parts: Sequence[str], seconds: int = 40) -> Iterator[Figure]:
    time.sleep(10)  # for the Events that are still on their way
    written, used = writes(rig), {part: cpu_seconds(rig.pid(part)) for part in parts}
    time.sleep(seconds)
    for part, before in used.items():
        share = (cpu_seconds(rig.pid(part)) - before) / seconds * 100
        yield Figure(f"idle {part}", share, "%", at_most=1, note=f"of a core, over {seconds} s")
    yield Figure("idle writes other than Leases", writes(rig) - written, "", at_most=0)


@contextmanager
def cluster(config: dict[str, object] | None = None) -> Iterator[Rig]:
    """A fresh embedded cluster with the fake GitHub."""
    with tempfile.TemporaryDirectory(prefix="loopkeeper-bench-") as directory, Rig(Path(directory), config) as rig:
        yield rig
