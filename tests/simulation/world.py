"""The cluster, the forge, and all that can happen to them. An action is a name and two small numbers."""

import asyncio
import contextlib
import itertools
import re

from loopkeeper_api import labels
from loopkeeper_api.lease import lease_name
from loopkeeper_api.runtime.kube import LEASES, MESSAGES, NODES, SESSIONS, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_operator.intake import requests
from loopkeeper_operator.intake.requests import Origin, Request
from tests.simulation.agent import Agent
from tests.simulation.api_server import ApiServer
from tests.simulation.parts import Operator
from tests.simulation.virtual_time import VirtualClock

SLOTS = 2
ITEMS = (1, 2, 3, 4, 5, 1)  # of the resources s0 to s5, so the first and the last compete
_CONFIG = f"""
maxSessionsPerNode: {SLOTS}
backoff: {{max: 10s}}
"""
_PAUSES = (0, 0, 0.005, 0.02, 0.2, 1, 3, 12)


class World:
    def __init__(self, counts):
        self.counts, self.clock, self.crashes = counts, VirtualClock(), []
        self.api = ApiServer(self.clock)
        self.operator = Operator(self)
        self.forge, self.agents, self.off = self.operator.forge, [Agent(self, name) for name in "ab"], set()
        self.parts = [self.operator, *self.agents]
        self.sent = []  # the messages' names
        self.meant = {}  # for each `/loop allow`, the question that its author saw last
        self._ids = itertools.count(1)
        self.operator.start()
        for agent in self.agents:
            notes = {labels.NODE: agent.name, labels.READY: "true"}
            self.api.create(LEASES, {"metadata": {"name": lease_name(agent.name), "annotations": notes}})
            self._switch_on(agent)
        self.start(0, 0)

    def new_config(self):
        config = LiveConfig(None)
        config.accept(_CONFIG)
        return config

    async def act(self, action, which, how, pause):
        self.counts["actions"] += 1
        with contextlib.suppress(KubeError):  # as when a session of that name is missing, or exists
            getattr(self, action)(which, how)
        await asyncio.sleep(_PAUSES[pause])

    def heal(self):
        for part in self.parts:
            part.heal()
        for agent in self.agents:
            if agent.name in self.off:
                self._switch_on(agent)

    def harnesses(self):
        return [(agent, item, each) for agent in self.agents for item, each in agent.directories.items() if each.live]

    # People

    def start(self, which, how):
        name, number = _resource(which)
        spec = {
            "workItem": f"o/r#{number}",
            "harness": "claude",
            "restartPolicy": "OnMessage" if how == 7 else "Always",
        }
        self.api.create(SESSIONS, {"metadata": {"name": name, "annotations": self._origin(number)}, "spec": spec})

    def change(self, which, how):
        states = [{"state": "running", "paused": False}] * 4 + [{"state": "retained"}, {"state": "killed"}]
        restart = {"metadata": {"annotations": {labels.RESTARTED_AT: str(next(self._ids))}}}
        patches = [*({"spec": spec} for spec in (*states, {"paused": True})), restart]
        self.api.patch(SESSIONS, self._existing(which)[0], patches[how])

    def delete(self, which, _):
        self.api.delete(SESSIONS, _resource(which)[0])

    def comment(self, which, _):
        if body := self._message(which):
            self.sent.append(self.api.create(MESSAGES, body)["metadata"]["name"])

    def allow(self, which, _):
        if body := self._message(which):
            asked = self.forge.said(self._existing(which)[1], "question")
            self.meant[body["metadata"]["name"]] = asked and re.search(r"run (q\d+)", asked[-1].body)[1]
            self.api.create(MESSAGES, requests.held(body, Request(command="allow", argument="", deliver=False)))

    # Harnesses

    def harness(self, which, how):
        if running := self.harnesses():
            agent, _, directory = running[which % len(running)]
            deed = [*[agent.end_turn] * 3, *[agent.ask] * 3, *[agent.exit] * 2][how]
            deed(directory, f"{'q' if deed == agent.ask else 't'}{next(self._ids)}")
            agent.changed.set()

    # Faults

    def crash(self, which, how):
        self._part(which).plan(how, "crash")

    def fail(self, which, how):
        self._part(which).plan(how, "fail")

    def slow(self, which, how):
        self._part(which).plan(how, "wait")

    def jump(self, which, how):
        self._part(which).clock.offset = VirtualClock.offset + (0, 0, 0, 0, -120, 120, -3600, 3600)[how]

    def watch(self, which, how):
        trouble = [("late", 0.05), ("late", 3), ("repeat", 0), ("drop", 1)][how % 4]
        self._part(which).kube.disturb([SESSIONS, MESSAGES, SESSIONS, LEASES][how // 4 + which // 4 * 2], *trouble)

    def node(self, which, how):
        agent = self.agents[which % 2]
        if agent.name in self.off:
            return self._switch_on(agent) if how < 4 else self.api.delete(NODES, agent.name)
        agent.lose_tmux()
        if how >= 6:
            agent.stop()
            self.off.add(agent.name)
        return None

    def _switch_on(self, agent):
        self.off.discard(agent.name)
        if not self.api.get(NODES, agent.name):
            self.api.create(NODES, {"metadata": {"name": agent.name}})
        agent.start()

    def _part(self, which):
        return [self.operator, self.operator, *self.agents][which % 4]

    def _existing(self, which):
        there = [int(body["metadata"]["name"][1:]) for body in self.api.list(SESSIONS)] or [0]
        return _resource(there[which % len(there)])

    def _origin(self, number):
        origin = Origin(item=f"github:o/r#{number}", at=self.clock.now(), author="alice", comment=next(self.forge.ids))
        return origin.annotation()

    def _message(self, which):
        """Its name sorts before those of earlier ones, as a list then gives them."""
        name, number = self._existing(which)
        metadata = {"name": f"m{99999 - next(self._ids)}", "annotations": self._origin(number)}
        return self.api.get(SESSIONS, name) and {"metadata": metadata, "spec": {"session": name, "text": "words"}}


def _resource(which):
    return f"s{which % len(ITEMS)}", ITEMS[which % len(ITEMS)]


ACTIONS = (
    *["start"] * 3,
    *["comment"] * 4,
    *["harness"] * 5,
    *["allow", "change", "crash", "watch", "fail"] * 2,
    "slow",
    "jump",
    "node",
    "delete",
)
