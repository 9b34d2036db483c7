"""The board in Chromium, with 1,000 sessions: how soon it is usable, how soon a change shows, and what idling costs."""

import time

from playwright.sync_api import Browser

from bench.measure import SETTLE, Figure, cluster, median_ms
from tests.support import simulated_agent
from tests.support.browser import Tab, chromium, served
from tests.support.rig import SESSIONS, Rig
from tests.support.waiting import until

_SESSIONS = 1000
_IDLE = 45  # seconds: past the page's own clock, the socket's heartbeat and two renewals of the watch

# Each gives the wall-clock time of the frame after the one that first shows it.
_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(Date.now() / 1000))))"
_USABLE = f"""async count => {{
  while (!("following" in document.body.dataset)) await new Promise(done => setTimeout(done, 2));
  if (document.querySelectorAll(".card").length !== count) throw new Error("cards are missing");
  return {_PAINTED};
}}"""
_AWAIT_MOVE = f"""id => {{
  window.moved = new Promise(done => document.addEventListener("updated", () => {{
    if (document.getElementById(id).parentNode.id === "NeedsYou") done({_PAINTED});
  }}));
}}"""


def _report(rig: Rig, name: str, **observed: object) -> None:
    observed |= {"nodeName": simulated_agent.NAME, "claim": 1, "generation": 1, "pane": "Live"}
    rig.api.patch(SESSIONS, name, {"status": {"observed": observed}}, "status")


def _populate(rig: Rig) -> list[str]:
    simulated_agent.add_node(rig)
    names = [rig.apply(f"octo/repo{number % 20}#{number}") for number in range(1, _SESSIONS + 1)]

    def all_have(stage: str) -> bool:
        time.sleep(1)
        return all(body["status"].get("stage") == stage for body in rig.api.list(SESSIONS))

    until(lambda: all_have("Working"), "each session to be placed", 600)
    for name in names:
        _report(rig, name, activity="Idle", usage={"costUSD": 1.42}, work={"files": 4, "insertions": 80})
    until(lambda: all_have("Idle"), "each session's report", 600)
    return names


def _opening(browser: Browser, address: str) -> float:
    with Tab(browser, address, "/start") as tab:  # for a renderer that runs already; the board caches nothing
        time.sleep(SETTLE)
        start = time.time()
        tab.go("/")
        return tab.page.evaluate(_USABLE, _SESSIONS) - start


def _change(rig: Rig, tab: Tab, name: str) -> float:
    """From the agent's report, so with the operator's share: it derives the stage."""
    tab.page.evaluate(_AWAIT_MOVE, f"card-{name}")
    time.sleep(SETTLE)
    start = time.time()
    _report(rig, name, activity="NeedsInput", question={"id": "q1", "kind": "Permission", "text": "Run `make`"})
    return tab.page.evaluate("moved") - start


def run() -> list[Figure]:
    with cluster(simulated_agent.CONFIG | {"maxSessionsPerNode": _SESSIONS}) as rig, chromium() as browser:
        names, start = _populate(rig), time.monotonic()
        with served(rig.env) as (address,):
            figures = [Figure("kubectl loop web, to its address", (time.monotonic() - start) * 1000, "ms")]
            openings = [_opening(browser, address) for _ in range(10)]
            figures.append(median_ms(f"the board usable, {_SESSIONS:,} sessions", openings, at_most=1000))
            with Tab(browser, address) as tab:
                tab.page.evaluate(_USABLE, _SESSIONS)
                changes = [_change(rig, tab, name) for name in names[::50]]
                figures.append(median_ms("a node's report to its card moved", changes, at_most=200))
                before = len(tab.requests)
                tab.page.wait_for_timeout(_IDLE * 1000)
                idle = Figure(
                    "an idle page's requests", len(tab.requests) - before, "", at_most=0, note=f"in {_IDLE} s"
                )
        return [*figures, idle]
