"""The operator's part of asking and answering on the item, with an agent that the bench plays."""

import statistics
import time

from bench.measure import SETTLE, Figure, cluster, median_ms
from tests.support import simulated_agent
from tests.support.github_flow import Flow
from tests.support.rig import MESSAGES
from tests.support.simulated_agent import SimulatedAgent
from tests.support.waiting import until

ROUNDS = 15
REPO = "octo/reports"


def run() -> list[Figure]:
    asked, allowed, plain = [], [], []
    with cluster() as rig:
        flow = Flow(rig, REPO)
        flow.configure(simulated_agent.CONFIG)
        simulated_agent.add_node(rig)
        flow.send(rig.github.label(REPO, 1))
        agent = SimulatedAgent(flow, 1)
        agent.report(pane="Live", activity="Busy")
        flow.echo(1).wait_reason("Posted", "Announced")
        for round in range(ROUNDS):
            plain.append(_until_released(flow, f"comment {round}", ""))
            agent.take(f"comment {round}")
            time.sleep(SETTLE)
            started = time.monotonic()
            agent.ask(f"q{round}")
            time.sleep(SETTLE)
            posts = until(lambda n=round: rig.github.seen("POST", "/comments$")[n + 1 :], "the question")
            asked.append(posts[0].at - started)
            allowed.append(_until_released(flow, "/loop allow", "-answer"))
            agent.take("allow")
            agent.report(question=None, activity="Busy")
    ratio = statistics.median(allowed) / statistics.median(plain)
    return [
        median_ms("question reported, until its POST", asked, 100),
        median_ms("webhook of /loop allow, until the node has the answer", allowed, 150),
        Figure("the same, against a plain comment", ratio, "x"),
    ]


def _until_released(flow: Flow, body: str, suffix: str) -> float:
    webhook = flow.github.comment(REPO, 1, body)
    name = f"{flow.name(1)}-comment-{webhook.payload['comment']['id']}{suffix}"
    time.sleep(SETTLE)
    started = time.monotonic()
    flow.send(webhook)
    until(lambda: (flow.rig.api.get(MESSAGES, name) or {}).get("status", {}).get("nodeName"), name)
    return time.monotonic() - started
