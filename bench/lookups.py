"""What the operator's look-ups cost a start and a plain comment, with GitHub answering in 200 ms."""

import statistics
import time

from bench.measure import SETTLE, Figure, cluster, median_ms
from tests.support.github_events import Webhook
from tests.support.github_flow import Flow
from tests.support.waiting import until

REPO = "octo/talkative"
TRIALS = 15
DELAY = 0.2


def run(trials: int = TRIALS) -> list[Figure]:
    with cluster() as rig:
        flow = Flow(rig, REPO)
        flow.configure({"maxSessionsPerNode": 500})
        _trial(flow, 1, delay=0, discussed=True)  # not counted: the first is slow
        turns = [(_trial(flow, 2 * n + 2, 0, False), _trial(flow, 2 * n + 3, DELAY, True)) for n in range(trials)]
    figures = []
    for index, what in enumerate(("label to harness started", "comment to submitted", "label to first message")):
        plain, slow = ([turn[side][index] for turn in turns] for side in (0, 1))
        figures += [median_ms(f"{what}: no discussion", plain), median_ms(f"{what}: discussion, at 200 ms", slow)]
        if index < 2:
            figures.append(Figure("  ratio", statistics.median(slow) / statistics.median(plain), "x", at_most=1.1))
    waited = statistics.median(slow) - statistics.median(plain)
    return [*figures, Figure("  GitHub's round trips that it waits for", waited / DELAY, "", at_most=1.5)]


def _trial(flow: Flow, number: int, delay: float, discussed: bool) -> tuple[float, float, float]:
    """The seconds to the harness's start, to a later comment, and to the first message."""
    github, harness = flow.github, flow.echo(number)
    github.delay = delay
    if discussed:
        github.comment(REPO, number, "It began with the last release.", at=time.time() - 60)

    def send(webhook: Webhook, messages: int) -> float:
        began = time.monotonic()
        flow.send(webhook)
        time.sleep(SETTLE + 5 * DELAY)
        until(lambda: len(harness.messages) >= messages, f"message {messages} of item {number}")
        return began

    labeled = send(github.label(REPO, number), 1)
    commented = send(github.comment(REPO, number, "Please add a test."), 2)
    prompt, comment = (note["at"] for note in harness.notes if "message" in note)
    return harness.starts[0]["at"] - labeled, comment - commented, prompt - labeled
