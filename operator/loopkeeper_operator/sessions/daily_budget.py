"""Which sessions have status.overDailyBudget: those that could spend, while the release is past budget.perDay."""

import asyncio
import math
from collections.abc import Callable

from loopkeeper_api.message import Message
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Activity, Session
from loopkeeper_api.turns import TurnOutcome
from loopkeeper_operator import metrics
from loopkeeper_operator.scheduling.capacity import is_asleep
from loopkeeper_operator.sessions.spending import Spending

_PACE = 0.05  # seconds between the writes to sessions that have nothing to do


class DailyBudget:
    """`listeners` get the name of a session whose flag is due to change."""

    def __init__(
        self, spending: Spending, sessions: Store[Session], messages: Store[Message], config: LiveConfig
    ) -> None:
        self.listeners: list[Callable[[str], None]] = []
        self._spending, self._sessions, self._messages, self._config = spending, sessions, messages, config
        self._over = False
        self._backlog: dict[str, None] = {}  # sessions whose flag can wait, in order
        self._start_change()
        spending.listeners.append(self.check)
        config.listeners.append(self.check)
        metrics.COST_TODAY.set_function(lambda: spending.today)
        metrics.DAILY_BUDGET.set_function(self._limit)

    def flag(self, session: Session) -> bool | None:
        flagged = session.status.over_daily_budget
        if not self._over and not flagged:
            return None
        if session.name in self._backlog and not self._has_work(session):
            return flagged
        return (self._over and (flagged or self._could_spend(session))) or None

    def check(self) -> None:
        if self._is_spent() != self._over:
            self._start_change()

    def release_next(self) -> bool:
        """Let one more session that has nothing to do have its flag changed. Says whether there was one."""
        if name := next(iter(self._backlog), None):
            del self._backlog[name]
            self._wake(name)
        return bool(name)

    async def run(self) -> None:
        while True:
            self.check()  # for midnight
            await asyncio.sleep(_PACE if self.release_next() else 1)

    def _is_spent(self) -> bool:
        return self._spending.today >= self._limit()

    def _limit(self) -> float:
        limit = self._config.current.budget.per_day
        return math.inf if limit is None else limit

    def _start_change(self) -> None:
        self._over, self._backlog = self._is_spent(), {}
        for session in self._sessions.objects.values():
            flagged = session.status.over_daily_budget
            due = (not flagged and self._could_spend(session)) if self._over else flagged
            if due:
                if self._has_work(session):
                    self._wake(session.name)
                else:
                    self._backlog[session.name] = None

    def _has_work(self, session: Session) -> bool:
        """It is starting, is in a turn, or has a failed turn or a message to go on with."""
        seen = session.observed
        return session.running and bool(
            not seen
            or seen.waiting
            or seen.activity in (Activity.BUSY, Activity.NEEDS_INPUT)
            or (seen.last_turn and seen.last_turn.outcome is TurnOutcome.FAILED)
            or any(message.due for message in self._messages.find(session.name))
        )

    def _could_spend(self, session: Session) -> bool:
        placed = session.running and session.status.node_name is not None
        return placed and (not is_asleep(session) or self._has_work(session))

    def _wake(self, name: str) -> None:
        for listener in self.listeners:
            listener(name)
