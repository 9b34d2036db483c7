"""As `scale`, with 50,000 resources."""

from collections.abc import Iterator

from bench.measure import Figure, idle_figures
from bench.scale import Rushes, simulated

_COUNT, _ROUNDS = 50_000, 5


def run() -> Iterator[Figure]:
    with simulated(_COUNT) as (rig, item):
        rushes = Rushes(rig, item)
        for _ in range(_ROUNDS):
            rushes.add(_COUNT // _ROUNDS)
        yield from rushes.figures()
        yield from idle_figures(rig, ("operator", "receiver"))
        yield from rushes.restarts(1)
