"""How soon a session runs in a sandbox pod, on the cluster of `make e2e`, whose nodes have the image."""

import tempfile
import time
from pathlib import Path

from bench.measure import Figure, median_ms
from tests.e2e.cluster import running_cluster
from tests.e2e.release import Release

STARTS = 9
_CONFIG = {
    "isolation": "sandbox",
    "harnesses": {"timed": {"kind": "command", "command": ["bash", "-c", "echo $EPOCHREALTIME; exec bash"]}},
    "workspace": {"checkout": False},
}


def run() -> list[Figure]:
    with tempfile.TemporaryDirectory() as home, running_cluster(Path(home)) as cluster:
        release = Release(cluster.env, "agents", {"config": _CONFIG})
        release.create_namespace()
        release.upgrade()
        release.wait_ready()
        starts = [_start(release, number) for number in range(1, STARTS + 1)]
    return [median_ms("resource created to harness started in its pod", starts, at_most=3000)]


def _start(release: Release, number: int) -> float:
    """With the start of the kubectl that creates it."""
    began = time.time()
    session = release.start(f"octo/repo#{number}", harness="timed", announce=False)
    time.sleep(4)
    session.wait_screen("$")
    took = float(session.screen.split()[0]) - began
    release.kubectl("delete", "wis", session.name)
    session.wait_no_pod()
    return took
