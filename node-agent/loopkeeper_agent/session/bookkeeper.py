"""Putting what was observed on record: conversations, turns, receipts and answers."""

from collections.abc import Callable

from loopkeeper_agent.delivery.input import Input
from loopkeeper_agent.delivery.queue import DELIVERED, MessageQueue, failed
from loopkeeper_agent.delivery.sender import Sender
from loopkeeper_agent.harness.base import Adapter, Receipt
from loopkeeper_agent.harness.reading import EndedTurn
from loopkeeper_agent.session import budget
from loopkeeper_agent.session.observation import Observation
from loopkeeper_agent.session.situation import Situation
from loopkeeper_agent.session.store import SessionStore
from loopkeeper_agent.session.turn_tracker import TurnTracker
from loopkeeper_api.config import Config
from loopkeeper_api.message import Message
from loopkeeper_api.profiles import Settings
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.session import Cause, Exit, Session
from loopkeeper_api.turns import TurnFailure, TurnOutcome

_STATUS_LAG = 1.0  # how long a harness may still look busy after its turn has ended


class Bookkeeper:
    def __init__(
        self,
        store: SessionStore,
        queue: MessageQueue,
        sender: Sender,
        tracker: TurnTracker,
        messages: Callable[[str], list[Message]],
        clock: Clock,
    ) -> None:
        self.stuck = False  # the message in flight can only be settled by stopping the harness
        self._store, self._queue, self._sender, self._tracker = store, queue, sender, tracker
        self._messages, self._clock = messages, clock

    async def note(
        self, session: Session, config: Config, settings: Settings, adapter: Adapter | None, seen: Observation
    ) -> Situation:
        store, tracker, queue = self._store, self._tracker, self._queue
        if seen.conversation != store.record.conversation(name := session.status.harness or ""):
            await store.save(store.record.in_conversation(name, seen.conversation))
        if seen.reading:
            await tracker.take(session, seen.reading, config, live=seen.live)

        messages = queue.inputs(session, self._messages(session.name))
        others_wait = any(not each.answers and not queue.entry(each).end for each in messages)
        lag = tracker.log.ended_at + _STATUS_LAG - self._clock.time()
        just_ended = lag > 0 and queue.ledger.last_input_at <= tracker.log.ended_at and not queue.ledger.in_flight
        in_turn = seen.in_turn and not just_ended
        own = tracker.own_inputs(session, others_wait=others_wait, working=seen.in_turn)
        self.stuck = False
        # What a harness that has just ended leaves behind may still take a message in, so that waits for `after_run`.
        if adapter and (self._sender.has_terminal or not store.record.unended):
            await self._follow_up(session, adapter, [*own.due, *messages])
        takes_messages = not settings.harness or settings.harness.messages
        waiting = await queue.waiting(session, [*own.due, *messages], takes_messages=takes_messages)
        for answer in (each for each in waiting if each.answers):
            await self._sender.answer(session, adapter, seen.asked, answer)

        hold = self._budget_hold(session, config, settings, adapter, seen.gateway.cost_usd if seen.gateway else 0)
        inputs: list[Input] = []
        held: list[Input] = []
        for each in (each for each in waiting if not each.answers):
            if queue.entry(each).in_flight:
                inputs.append(each)
            elif not (session.spec.paused or session.status.moving):
                (held if hold or session.status.prompt_pending else inputs).append(each)
        again = min(own.again, tracker.check_credentials_in, lag if seen.in_turn and just_ended else NEVER)
        spent = budget.cost(tracker.log.usage, config.prices)
        return Situation(session, config, settings, adapter, seen, inputs, held, hold, in_turn, again, spent)

    async def after_run(self, situation: Situation, ended: Exit | None, *, headless: bool) -> None:
        """For a run whose processes are gone, if a message was in flight."""
        session, adapter, record = situation.session, situation.adapter, self._store.record
        if not adapter:
            return
        sent = self._queue.in_flight(situation.inputs)
        cut_short = not ended or (ended.code > 128 and adapter.has_receipts)
        if headless and sent and ended and not cut_short:
            await self._finish_run(situation, sent, ended)
        elif sent:
            await self._follow_up(session, adapter, situation.inputs)
        if headless and sent and self._queue.entry(sent).end and not record.stopping and not sent.outgoing.compact:
            await self._count_run_as_turn(situation, sent, ended)
        if not headless and not adapter.has_receipts and record.unended:
            await self._queue.doubt_last(record.run, ended.at.timestamp() if ended and ended.at else self._clock.time())

    async def _follow_up(self, session: Session, adapter: Adapter, inputs: list[Input]) -> None:
        if sent := self._queue.in_flight(inputs):
            conversation = self._store.record.conversation(session.status.harness or "")
            receipt = await self._sender.follow_up(session, adapter, conversation, sent)
            self.stuck = receipt is Receipt.STUCK
            if receipt is Receipt.RECEIVED:
                await self._mark_used(session)

    async def _finish_run(self, situation: Situation, sent: Input, ended: Exit) -> None:
        log = self._tracker.log
        # The model has the message of a turn that will be carried on.
        carries_on = log.ended_at >= self._store.record.started_at and log.failure not in (None, TurnFailure.OTHER)
        if ended.code == 0 or carries_on or sent.outgoing.compact:
            await self._mark_used(situation.session)
            end = DELIVERED.model_copy(update={"exit_code": ended.code})
        else:
            end = failed("RunFailed", f"its run exited with status {ended.code}; see `kubectl loop logs`", ended.code)
        await self._queue.finish(situation.session, sent, end)

    async def _count_run_as_turn(self, situation: Situation, sent: Input, ended: Exit | None) -> None:
        """Unless the harness's own records have told of one."""
        record = self._store.record
        if self._tracker.log.ended_at >= record.started_at:
            return
        well = bool(ended and ended.code == 0)
        how = f"its run exited with status {ended.code}" if ended else "its run was killed"
        turn = EndedTurn(
            key=f"run {record.run} {record.started_at}",
            outcome=TurnOutcome.ANSWERED if well else TurnOutcome.FAILED,
            words="" if well else f"{how}; see `kubectl loop logs`",
            started_at=record.started_at,
            ended_at=self._clock.time(),
            messages=frozenset([sent.id]),
        )
        await self._tracker.add(situation.session, turn, situation.config)

    async def _mark_used(self, session: Session) -> None:
        record, name = self._store.record, session.status.harness or ""
        await self._store.save(
            record.in_conversation(name, record.conversation(name).model_copy(update={"used": True}))
        )

    def _budget_hold(
        self, session: Session, config: Config, settings: Settings, adapter: Adapter | None, counted: float
    ) -> Cause | None:
        if not adapter or not adapter.harness.messages or not session.running:
            return None
        model = adapter.model_without_cost
        limits = budget.Limits(settings.budget, bool(session.status.over_daily_budget), model, counted)
        if not adapter.reports_usage and budget.is_limited(limits, config):
            why = f"there is a budget, and harness {session.status.harness} does not report what it spends"
            return Cause(reason=budget.PRICE_UNKNOWN, message=f"{why}; remove the budget or choose another harness")
        return budget.hold(self._tracker.log, limits, config)
