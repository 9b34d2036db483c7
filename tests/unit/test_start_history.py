"""Noting starts in the ConfigMap that outlives their sessions."""

import asyncio

from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_api.workitem import parse
from loopkeeper_operator.intake.history import History
from loopkeeper_operator.intake.journal import Act, JournalEntry

ITEMS = [parse(f"octo/repo#{number}") for number in range(1, 51)]


class Map:
    def __init__(self, failures=0):
        self.data, self.writes, self.failures = {}, 0, failures

    async def write(self, changes):
        self.writes += 1
        await asyncio.sleep(0)
        if self.writes <= self.failures:
            raise KubeError(0, "timed out")
        self.data = self.data | changes


async def note(history, item):
    """Whether it is stored by the time that the webhook would be answered."""
    await history.record(item, JournalEntry(act=Act.LABELED, at=Clock().now()))
    return bool(history.of(item).entries)


def test_a_rush_of_starts_shares_one_write_and_each_waits_for_it():
    async def rush(history):
        return await asyncio.gather(*(note(history, item) for item in ITEMS))

    assert asyncio.run(rush(History(shared := Map(), Clock()))) == [True] * 50
    assert shared.writes == 1


def test_neither_a_failed_write_nor_a_caller_that_gives_up_stops_the_others():
    async def story(history):
        failed = await note(history, ITEMS[0])
        impatient, patient = (asyncio.create_task(note(history, item)) for item in ITEMS[1:3])
        await asyncio.sleep(0)
        impatient.cancel()
        return failed, await patient

    assert asyncio.run(story(History(Map(failures=1), Clock()))) == (False, True)
