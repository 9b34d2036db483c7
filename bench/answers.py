"""Questions, answers and stops between an issue and the real coding agents."""

import time
from collections.abc import Iterator

from bench.measure import SETTLE, Figure, cluster, median_ms, writes
from bench.wake import PROGRAMS
from tests.support.echo import alive
from tests.support.fake_model import FakeModel, Hold, Run
from tests.support.github_flow import Flow, listening
from tests.support.harness_setup import UNATTENDED, Coder

REPO = "octo/answers"
ROUNDS = 9
BUSY_SECONDS = 20
_STEP = 0.2  # seconds that the busy session's model takes for an answer


def run() -> Iterator[Figure]:
    with cluster() as rig, FakeModel() as model:
        flow = Flow(rig, REPO)
        for hundred, (kind, (title, _)) in enumerate(PROGRAMS.items(), 1):
            busy, *coders = (Coder(rig, model, kind, f"github:{REPO}#{hundred * 100 + n}") for n in range(ROUNDS + 1))
            busy.configure(listening(REPO) | {"defaultHarness": kind})
            asked, allowed, stopped = zip(*(_round(flow, coder) for coder in coders), strict=True)
            yield median_ms(f"{title}: model's tool call to the question posted", asked, 300)
            yield median_ms(f"{title}: /loop allow to the tool starting", allowed, 300)
            yield median_ms(f"{title}: /loop stop to the turn and its command ended", stopped, 1000)
            busy.configure(listening(REPO), **UNATTENDED[kind])
            yield from _status_writes(busy, title)


def _round(flow: Flow, coder: Coder) -> tuple[float, float, float]:
    github, number, mark = flow.github, int(coder.ref.rpartition("#")[2]), coder.dir / "workspace/started"
    coder.model.on(f"Task {number}.", step := Hold(then=Run("sh -c 'echo $$ >started; exec sleep 600'")))
    github.open_issue(REPO, number, body=f"Task {number}.")
    flow.send(github.label(REPO, number))
    coder.wait(step.reached.is_set, "the first request")
    coder.wait_reason("Posted", "Announced")

    time.sleep(SETTLE)
    seen, released = len(github.requests), time.monotonic()
    step.release()
    coder.wait(lambda: any("sleep 600" in comment["body"] for comment in github.comments(REPO, number)), "the question")
    posts = (r for r in github.requests[seen:] if r.method == "POST" and r.path.endswith(f"/{number}/comments"))
    asked = next(posts).at - released

    sent = _command(flow, number, "/loop allow")
    command = int(coder.wait(lambda: mark.exists() and mark.read_text(), "the command"))
    allowed = mark.stat().st_mtime - sent

    sent = _command(flow, number, "/loop stop")
    while alive(command) or "lastTurn" not in coder.observed:  # `wait` looks too seldom for a figure
        assert time.time() < sent + 60, f"the turn did not end: {coder.status}"
        time.sleep(0.01)
    stopped = time.time() - sent
    coder.set_state("killed")
    return asked, allowed, stopped


def _command(flow: Flow, number: int, text: str) -> float:
    """Returns when its webhook was sent."""
    webhook = flow.github.comment(REPO, number, text)
    time.sleep(SETTLE)
    sent = time.time()
    flow.send(webhook)
    return sent


def _status_writes(coder: Coder, title: str) -> Iterator[Figure]:
    model = coder.model
    model.delay = _STEP
    model.on("Keep busy.", *(Run(f"echo {n} >>log") for n in range(int(BUSY_SECONDS / _STEP) * 2)))
    coder.apply(prompt="Keep busy.").wait_activity("Busy")
    time.sleep(3)  # for the writes of its start
    before, steps, observed, changes = writes(coder.rig), len(model.requests), coder.observed, 0
    start = time.monotonic()
    while time.monotonic() < start + BUSY_SECONDS:
        time.sleep(0.02)
        changes += observed != (observed := coder.observed)
    total, note = writes(coder.rig) - before, f"{len(model.requests) - steps} steps in {BUSY_SECONDS} s"
    coder.set_state("killed")
    model.delay = 0
    yield Figure(f"{title}: the agent's status writes for a busy session", changes / BUSY_SECONDS, "/s", 0.5, note=note)
    yield Figure(f"{title}: all writes for it, the operator's included", total / BUSY_SECONDS, "/s")
