"""What the benches share: a figure, and ways to take one."""

import statistics
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.rig import Rig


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


def cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return float(times.user + times.system)


@contextmanager
def cluster(config: dict[str, object] | None = None) -> Iterator[Rig]:
    """A fresh embedded cluster with the fake GitHub."""
    with tempfile.TemporaryDirectory(prefix="loopkeeper-bench-") as directory, Rig(Path(directory), config) as rig:
        yield rig
