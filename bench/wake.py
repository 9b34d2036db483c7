"""From creating a message until the real Claude Code or Codex asks its model about it."""

import time

from bench.measure import Figure, cluster, median_ms
from tests.support.fake_model import FakeModel
from tests.support.harness_setup import Coder

ROUNDS = 10
PROGRAMS = {"claude": ("Claude Code", 1500), "codex": ("Codex", None)}


def run() -> list[Figure]:
    figures = []
    with cluster() as rig, FakeModel() as model:
        for number, (kind, (title, goal)) in enumerate(PROGRAMS.items(), 1):
            coder = Coder(rig, model, kind, f"github:octo/wake#{number}")
            coder.configure()
            coder.start(prompt="the prompt")
            idle = [_until_heard(coder.settle(), f"{kind}, idle, round {n}.") for n in range(ROUNDS)]
            coder.configure({"idle": {"suspendAfter": "1s"}})
            asleep = [_until_heard(_suspended(coder), f"{kind}, suspended, round {n}.") for n in range(ROUNDS)]
            _suspended(coder)
            figures.append(median_ms(f"message to an idle {title}, until its model request", idle))
            figures.append(median_ms(f"message to a suspended {title}, until its model request", asleep, goal))
    return figures


def _suspended(coder: Coder) -> Coder:
    # The pane first: the phase may still be that of the round before.
    dead = ("display-message", "-p", "-t", f"={coder.tmux}:", "#{pane_dead}")
    coder.wait(lambda: coder.rig.tmux(*dead).stdout.strip() == "1", "the harness to be stopped")
    coder.rig.wait_phase(coder.name, "Suspended")
    return coder


def _until_heard(coder: Coder, text: str) -> float:
    seen, started = len(coder.model.requests), time.monotonic()
    coder.send(text)
    coder.wait_heard(text)
    first = next(request for request in coder.model.requests[seen:] if text in request.heard)
    return first.at - started
