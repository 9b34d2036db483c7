"""An hour with 50 busy sessions in sandboxes: whether memory, descriptors and disk level off."""

import contextlib
import itertools
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import psutil

from bench.measure import Figure, cluster, metric
from loopkeeper_cli.local import parts
from tests.support.echo import Echo
from tests.support.fake_model import FakeModel, Run
from tests.support.github_events import commented
from tests.support.github_flow import Flow, listening
from tests.support.harness_setup import MODELS, PACKAGES, use_model
from tests.support.rig import Rig
from tests.support.terminal import Terminal

REPO = "octo/soak"
_MINUTES = int(os.environ.get("SOAK_MINUTES", "60"))
# For each session: its harness, and the seconds between two comments. The first two fill their ledgers.
_STAYING = [*[("cat", 0.5)] * 2, *((kind, 60) for kind in [*PACKAGES] * 2)]
_SESSIONS = [*_STAYING, *[("cat", 20)] * 42]
_LIFE = 21  # comments, after which one of the other sessions is closed and a new item takes its place
_WINDOWS = 6
_CONFIG = listening(REPO, pollInterval="30s", maxMessagesPerHour=10**6) | {
    "isolation": "sandbox",
    "harnesses": {"cat": {"kind": "command", "command": ["cat"]}},
    "maxSessionsPerNode": len(_SESSIONS) + 5,
    # With the defaults, these would not reach their limits in an hour.
    "messages": {"pruneAfter": "2m"},
    "retention": {"deleteAfter": "1m"},
    "tmux": {"historyLimit": 500},
    "reactions": {"enabled": True},
    "prices": {name: {"input": 3, "output": 15} for name in MODELS.values()},
}


def run() -> Iterator[Figure]:
    with cluster() as rig, FakeModel() as model:
        flow = Flow(rig, REPO)
        use_model(rig, model, _CONFIG)
        model.on("Look at", Run("echo step >log"))
        numbers = itertools.count(1)

        def start(harness: str) -> int:
            rig.github.open_issue(REPO, number := next(numbers))
            rig.wait_phase(rig.apply(flow.echo(number).ref, harness=harness), "Running")
            return number

        items = [start(harness) for harness, _ in _SESSIONS]
        samples: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        began, sent = time.monotonic(), 0
        for second in (half / 2 for half in range(1, _MINUTES * 120 + 1)):
            time.sleep(max(began + second - time.monotonic(), 0))
            for place, (harness, every) in enumerate(_SESSIONS):
                turn, early = divmod(second + place * 7, every)
                if early:
                    continue
                if place >= len(_STAYING) and (turn + place * 3) % _LIFE == 0:
                    rig.patch(flow.name(items[place]), state="killed")
                    items[place] = start(harness)
                sent += 1
                flow.send(commented(REPO, items[place], f"Look at part {sent}."))
            if second % 120 == 0:  # nor would Events, which Kubernetes keeps for that long
                rig.api.delete("events")
            if second % 20 == 0:
                _visit(flow.echo(items[int(second / 20) % len(_STAYING)]))
                model.requests.clear()
                for key, value in itertools.chain(_processes(rig).items(), _disk(rig).items()):
                    samples[key].append(value)
        time.sleep(15)
        delivered = metric(rig, "operator", "loopkeeper_messages_finished_total", phase="Delivered")
        yield Figure(
            "comments not delivered", sent - delivered, "", at_most=0, note=f"of {sent:,}, on {max(items)} items"
        )
        yield from (_trend(*key, values) for key, values in sorted(samples.items(), key=lambda each: each[0][::-1]))


def _trend(name: str, unit: str, values: list[float]) -> Figure:
    """By the peak of each window, since a compaction or a trim makes a sawtooth."""
    size = len(values) // _WINDOWS
    peaks = [max(values[n * size : (n + 1) * size]) for n in range(_WINDOWS)]
    note = f"{unit}: {', '.join(f'{peak:.3g}' if peak < 100 else f'{peak:.0f}' for peak in peaks)}"
    return Figure(f"{name}: last peak / earlier", peaks[-1] / max(peaks[:-1]), "x", 1.02, note=note)


def _visit(item: Echo) -> None:
    with Terminal(["tmux", "attach", "-r", "-t", f"={item.tmux}"], item.rig.env) as terminal:
        terminal.wait_for("running")


def _processes(rig: Rig) -> Counter[tuple[str, str]]:
    """loopkeeper's own. The harnesses are not counted."""
    found = [(part, psutil.Process(rig.pid(part))) for part in (*parts.SUPERVISED, parts.SUPERVISOR)]
    tmux = psutil.Process(int(rig.tmux("display-message", "-p", "#{pid}").stdout))
    found.append(("tmux", tmux))
    totals: Counter[tuple[str, str]] = Counter()
    for process in psutil.process_iter(["cmdline"]):
        words = " ".join(process.info["cmdline"] or [])
        if "python" in words.partition(" ")[0] and process not in (each for _, each in found):
            if "loopkeeper_agent.gateway" in words and process.ppid() == rig.pid("session-host"):
                found.append(("gateway", process))
            elif str(rig.data_dir) in words:
                found.append(("our programs in panes and sandboxes", process))
    for name, process in found:
        with contextlib.suppress(psutil.NoSuchProcess):
            totals[name, "MB resident"] += process.memory_info().rss / 1e6
            totals[name, "descriptors"] += process.num_fds()
    return totals


def _disk(rig: Rig) -> dict[tuple[str, str], float]:
    """A home holds the harness's own transcript and caches, and `transcript` is ours."""
    own = []
    for directory in (rig.data_dir / "sessions").iterdir():
        with contextlib.suppress(FileNotFoundError):
            counted = [path for path in directory.iterdir() if path.name not in ("home", "transcript")]
            own.append(sum(map(_megabytes, [*counted, directory / "home/.loopkeeper/inbox"])))
    return {
        ("the two busiest session directories", "MB on disk"): sum(sorted(own)[-2:]),
        ("the other session directories", "MB on disk"): sum(sorted(own)[:-2]),
        ("etcd's database", "MB on disk"): _megabytes(rig.local.etcd / "member/snap/db"),
        ("etcd's log", "MB on disk"): _megabytes(rig.local.etcd / "member/wal"),
        ("the parts' logs", "MB on disk"): _megabytes(rig.local.logs),
    }


def _megabytes(root: Path) -> float:
    total = 0
    for path in (root, *root.rglob("*")):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() else 0
    return total / 1e6
