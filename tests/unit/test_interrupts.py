"""How long a harness has to end its turn before it is stopped."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import pytest

from loopkeeper_agent.harness.base import Conversation, Look
from loopkeeper_agent.session.interrupts import Interrupter
from loopkeeper_api.session import Activity
from tests.support.clock import FakeClock


@pytest.mark.parametrize(
    ("takes", "by_person", "kept"), [(0.25, False, True), (2, False, False), (2, True, True), (6, True, False)]
)
def test_a_slow_harness_outlasts_a_persons_interrupt_but_not_a_close(takes, by_person, kept):
    clock = FakeClock(start=0)

    async def look(_terminal, conversation):
        clock.advance(0.25)
        return Look(conversation, Activity.IDLE if clock.time() >= takes else Activity.BUSY)

    interrupter = Interrupter(None, Mock(look=AsyncMock()), None, None, clock)
    adapter = SimpleNamespace(interrupt=AsyncMock(), look=look)
    assert asyncio.run(interrupter._end_turn(adapter, Conversation(), by_person=by_person)) is kept
