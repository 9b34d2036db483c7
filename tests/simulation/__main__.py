"""`make simulate`: the operator's real parts and the real life cycle, on a fake clock, under drawn faults."""

import argparse
import asyncio
import contextlib
import itertools
import os
import sys
from collections import Counter
from unittest import mock

import structlog
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.simulation import checks
from tests.simulation.virtual_time import VirtualLoop
from tests.simulation.world import ACTIONS, World

_REST = 75  # seconds; a crash loop shows for 30, and for 30 more after a clock is set back
_SMALL = st.integers(0, 7)
_ACTIONS = st.tuples(st.sampled_from(ACTIONS), _SMALL, _SMALL, _SMALL)
# Lists of lists of lists, since one list would mostly be too short to get anywhere.
_STORIES = st.lists(st.lists(st.lists(_ACTIONS))).map(lambda parts: [a for part in parts for run in part for a in run])


async def _nothing(_self, _key, look, **_):
    look.close()


# How the checker must call the damage, and what is replaced in the operator to do it.
SAFEGUARDS = {
    "comment-lookup": ("posted twice", {"reports.outbox.Outbox.recover": _nothing}),
    "commit-order": ("out of order", {"messages.sequencing.accepted": lambda message: message.name}),
    "message-wakes": ("never finished", {"messages.reconciler.MessageReconciler._session_changed": lambda *_: None}),
    "question-stage": ("untrue stage", {"sessions.stage._question": lambda _: None}),
}


class Violation(AssertionError):
    pass


def play(story, counts=None):
    """A story that Hypothesis prints can be pasted into a test, as this function's argument."""

    def refuse(found):
        for kind, detail in found:
            raise Violation(kind, detail)

    async def run():
        world = World(Counter() if counts is None else counts)
        await asyncio.sleep(2)
        for action in story:
            await world.act(*action)
            refuse(checks.always(world))
        world.heal()
        await asyncio.sleep(_REST)
        refuse(checks.at_rest(world))
        return world

    with structlog.testing.capture_logs() as logged, asyncio.Runner(loop_factory=VirtualLoop) as runner:
        world = runner.run(run())
    refuse(("logged an error", line) for line in logged if line["log_level"] == "error")
    return world


def explore(steps, number, counts, *, shrink):
    """Rounds of stories, until that many steps have been taken."""
    phases = [Phase.generate, *[Phase.shrink] * shrink]
    quiet = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    for round in itertools.count():

        @seed(f"{number} {round}")
        @settings(max_examples=40, phases=phases, report_multiple_bugs=False, **quiet)
        @given(_STORIES)
        def stories(story):
            play(story, counts)

        stories()
        if counts.total() >= steps:
            return


def main():
    parser = argparse.ArgumentParser(prog="simulate", description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000, help="actions, requests, watch events and decisions")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without", choices=SAFEGUARDS, help="switch this off, and pass only if that is caught")
    options, counts = parser.parse_args(), Counter()
    if os.environ.get("PYTHONHASHSEED") != "0":  # the order of a set decides races
        argv = [sys.executable, "-m", "tests.simulation", *sys.argv[1:]]
        os.execve(sys.executable, argv, os.environ | {"PYTHONHASHSEED": "0"})
    expected, patches = SAFEGUARDS.get(options.without, (None, {}))
    with contextlib.ExitStack() as stack:
        for name, stand_in in patches.items():
            stack.enter_context(mock.patch(f"loopkeeper_operator.{name}", stand_in))
        try:
            explore(options.steps, options.seed, counts, shrink=not expected)
        except Violation as violation:
            print("VIOLATION", *violation.args, *violation.__notes__, sep="\n")
            return int(violation.args[0] != expected)
    print(f"No violation in {counts.total():,} steps with seed {options.seed}:", dict(counts))
    return int(bool(expected))


if __name__ == "__main__":
    sys.exit(main())
