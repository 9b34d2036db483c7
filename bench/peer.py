"""loopkeeper beside the-loop, in one run: the same webhooks, harness program, tmux and GitHub, turn by turn.

Both announce and react, as they do by default.
"""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench.contenders import REPO, Contender, Loopkeeper, TheLoop, config
from bench.floor import Floor
from bench.measure import SETTLE, Figure, cluster, median_ms
from bench.plain_github import PlainGitHub
from tests.support import github_events
from tests.support.waiting import until

_TRIALS, _COLD_TRIALS, _SLOW_TRIALS = 30, 12, 10
_BURST, _BURSTS = 50, 3
_NO_MORE_FOR = 10  # seconds without a start, after which the rest of a burst counts as lost
_numbers = itertools.count(101)  # all of one length: the-loop mistakes item 1 for item 15


def run() -> Iterator[Figure]:
    with PlainGitHub() as github, cluster(config(github.url)) as rig, TheLoop(rig.scratch, github.url) as theirs:
        both, floor = (Loopkeeper(rig), theirs), Floor(rig)
        cold = _in_turns([partial(_start, one) for one in both], [next(_numbers) for _ in range(_COLD_TRIALS)])
        yield from _compare("the first twelve starts", cold, 0.8)
        yield Figure("  the very first: loopkeeper / the-loop", cold[0][0] / cold[1][0], "x")
        for delay, where, start_goal, comment_goal in ((0, "", 0.7, 0.3), (0.2, ", GitHub at 200 ms", 0.2, 0.2)):
            github.delay, pause = delay, SETTLE + 5 * delay
            items = [next(_numbers) for _ in range(_SLOW_TRIALS if delay else _TRIALS)]
            starts = _in_turns([partial(_start, one, pause=pause) for one in both], items)
            yield from _compare(f"webhook to harness started{where}", starts, start_goal)
            *comments, floors = _in_turns([*(partial(_comment, one, pause=pause) for one in both), floor.trial], items)
            yield from _compare(f"webhook to comment submitted{where}", comments, comment_goal)
            if not delay:
                yield median_ms("the floor: create, watch, status write", floors)
                yield Figure("  loopkeeper's comment / the floor", _ratio(comments[0], floors), "x", at_most=1.5)
        github.delay = 0
        bursts = [[_burst(contender) for contender in both] for _ in range(_BURSTS)]
        yield from _compare("50 starts at once, to the last", [[b[n][0] for b in bursts] for n in (0, 1)], None)
        each = [[b[n][0] / (_BURST - b[n][1]) for b in bursts] for n in (0, 1)]
        yield from _compare("that time for each session that started", each, 0.6)
        for n, (name, limit) in enumerate((("loopkeeper", 0), ("the-loop", None))):
            lost = sum(burst[n][1] for burst in bursts)
            yield Figure(f"  refused or never started: {name}", lost, "", limit, note=f"of {_BURST * _BURSTS}")


def _in_turns(trials: list[Callable[[int], float]], items: list[int]) -> list[list[float]]:
    times: list[list[float]] = [[] for _ in trials]
    for turn, item in enumerate(items):
        for offset in range(len(trials)):
            which = (turn + offset) % len(trials)
            times[which].append(trials[which](item))
    return times


def _ratio(ours: list[float], theirs: list[float]) -> float:
    return statistics.median(ours) / statistics.median(theirs)


def _compare(what: str, times: list[list[float]], goal: float | None) -> Iterator[Figure]:
    yield median_ms(f"{what}: loopkeeper", times[0])
    yield median_ms(f"{what}: the-loop", times[1])
    yield Figure("  loopkeeper / the-loop", _ratio(*times), "x", at_most=goal)


def _start(contender: Contender, number: int, pause: float = SETTLE) -> float:
    began = contender.post(github_events.labeled(REPO, number, contender.label))
    time.sleep(pause)
    return float(until(lambda: contender.started([number]), f"item {number} to start")[0]) - began


def _comment(contender: Contender, number: int, pause: float) -> float:
    token = f"comment {github_events.new_id()}"
    began = contender.post(github_events.commented(REPO, number, token, labels=[contender.label]))
    time.sleep(pause)
    return float(until(lambda: contender.submitted(number, token), f"a comment on item {number}")) - began


def _burst(contender: Contender) -> tuple[float, int]:
    """The seconds to the last start, and how many never came."""
    numbers = [next(_numbers) for _ in range(_BURST)]
    webhooks = [github_events.labeled(REPO, number, contender.label) for number in numbers]
    with ThreadPoolExecutor(_BURST) as pool:
        began = time.monotonic()
        for webhook in webhooks:
            pool.submit(contender.post, webhook)
    time.sleep(3)
    while (
        len(starts := contender.started(numbers)) < _BURST and time.monotonic() < max([began, *starts]) + _NO_MORE_FOR
    ):
        time.sleep(1)
    time.sleep(4)  # for the announcements, which would slow the other's turn
    return max(starts) - began, _BURST - len(starts)
