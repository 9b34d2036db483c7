"""Ending a turn and the commands that it started. The harness stays, if it gives way in time."""

import asyncio

from loopkeeper_agent.harness.base import Adapter, Conversation, Place
from loopkeeper_agent.runners.base import Runner
from loopkeeper_agent.session import turns
from loopkeeper_agent.session.situation import Situation
from loopkeeper_agent.session.store import SessionStore
from loopkeeper_agent.session.turn_tracker import TurnTracker
from loopkeeper_api import labels
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.session import Activity

_GRACE = 0.3  # a command that goes on for seconds after a stop could still push
_PATIENCE = 0.6  # for a close or a spent budget, after which nothing may run
_PATIENCE_FOR_A_PERSON = 5.0  # who wants the harness to stay, also on a busy node
_LOOK_EVERY = 0.025
_BY_PERSON = "A person interrupted the turn."
_CLOSED = "The turn was interrupted because the session was closed."
_OVER_BUDGET = "The turn was interrupted because the budget was spent."


class Interrupter:
    def __init__(self, place: Place, runner: Runner, store: SessionStore, tracker: TurnTracker, clock: Clock) -> None:
        self._place, self._runner, self._store, self._tracker, self._clock = place, runner, store, tracker, clock

    async def interrupt(self, situation: Situation, turn_began_after: float | None) -> str | None:
        """Returns why a turn was ended, if one was."""
        session, seen, adapter, store = situation.session, situation.seen, situation.adapter, self._store
        asked = session.metadata.annotations.get(labels.INTERRUPTED_AT, store.record.interrupted_at)
        # A person who ends the turn wants no more than that. Closing and the budget leave nothing running.
        by_person = session.running and asked != store.record.interrupted_at
        why = _BY_PERSON if by_person else _OVER_BUDGET if session.running else _CLOSED
        about_to_begin = bool(seen.live and situation.inputs and not session.running and seen.activity)
        stops_turn = situation.in_turn or about_to_begin
        if stops_turn or (by_person and self._tracker.will_carry_on):
            await self._tracker.save(turns.after_stop(self._tracker.log, why, self._clock.time(), resume=not by_person))
        if adapter and (stops_turn or (not by_person and seen.look and seen.look.background)):
            since = turn_began_after or self._after_last_turn()
            gave_way = seen.in_turn and await self._end_turn(adapter, seen.conversation, by_person=by_person)
            if not (gave_way and since and await self._end_commands(since)):
                await store.save(store.record.but(stopping=True))
                await self._runner.stop(_GRACE)
        elif adapter and _needs_telling(adapter, seen.activity, by_person) and (terminal := self._runner.terminal()):
            await adapter.interrupt(terminal)
        await store.save(store.record.but(interrupting=False, interrupted_at=asked))
        return why if stops_turn else None

    def _after_last_turn(self) -> float | None:
        """For when this agent has not seen the harness between two turns. A new log may have begun in mid-turn."""
        log = self._tracker.log
        return log.replied_until if log.replied_until > max(self._store.record.started_at, log.since) else None

    async def _end_turn(self, adapter: Adapter, conversation: Conversation, *, by_person: bool) -> bool:
        """False if the harness did not become idle in time."""
        if not (terminal := self._runner.terminal()):
            return False
        await adapter.interrupt(terminal)
        deadline = self._clock.monotonic() + (_PATIENCE_FOR_A_PERSON if by_person else _PATIENCE)
        while self._clock.monotonic() < deadline:
            await asyncio.sleep(_LOOK_EVERY)
            await self._runner.look(None)
            if not (terminal := self._runner.terminal()):
                return False
            look = await adapter.look(terminal, conversation)
            if look.background:  # its end would start another turn
                return by_person
            if look.activity is Activity.IDLE:
                return True
        return False

    async def _end_commands(self, since: float) -> bool:
        """False if the host cannot tell them from the harness, as after the clock was set back."""
        age = self._clock.time() - since
        return age >= 0 and await self._place.stop_recent(age, _GRACE)


def _needs_telling(adapter: Adapter, activity: Activity | None, by_person: bool) -> bool:
    """Of a harness that is not known to be in a turn.

    An idle coding agent may have timers that would start one after its session is closed. Any other program does not
    say when it works, and Ctrl-C may end it, so that takes a person's wish.
    """
    return not adapter.has_receipts if by_person else activity is Activity.IDLE
