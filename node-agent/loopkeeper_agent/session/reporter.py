"""Saying how a session stands once there is nothing more to do: in its status, and on its waiting messages."""

from dataclasses import dataclass

from loopkeeper_agent.delivery.queue import MessageQueue
from loopkeeper_agent.delivery.sender import Sender
from loopkeeper_agent.harness.base import CannotStart, NotYet
from loopkeeper_agent.session import budget
from loopkeeper_agent.session.record import Record
from loopkeeper_agent.session.situation import Situation
from loopkeeper_agent.session.timers import Timers
from loopkeeper_agent.session.turn_tracker import TurnTracker
from loopkeeper_agent.session.turns import moment, turn_id
from loopkeeper_agent.session.work_meter import WorkMeter
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.session import Cause, Observed
from loopkeeper_api.turns import LastTurn, TurnFailure, TurnOutcome

_NOT_RUNNING = Cause(reason="NotRunning", message="the harness is being started")
_BACKING_OFF = Cause(reason="Backoff", message="the harness keeps exiting; attach to read its output")
_LOOKING_UP = Cause(reason="LookingUp", message="the item's discussion is being added to the prompt, which goes first")


@dataclass(frozen=True)
class Report:
    observed: Observed | None  # None if the pass was cut short. The node and the claim are left to the caller.
    again: float = NEVER  # seconds until the next pass, if nothing else happens


class Reporter:
    def __init__(
        self, queue: MessageQueue, sender: Sender, tracker: TurnTracker, timers: Timers, meter: WorkMeter, clock: Clock
    ) -> None:
        self._queue, self._sender, self._tracker, self._timers = queue, sender, tracker, timers
        self._meter, self._clock = meter, clock
        self._first = True

    async def report(self, situation: Situation, record: Record, blocked: CannotStart | None) -> Report:
        session, seen, now = situation.session, situation.seen, self._clock.time()
        asleep = session.running and record.suspended and not (seen.live or situation.inputs or blocked)
        backing_off = session.running and not (seen.live or asleep or blocked) and record.retry_at > now
        cause: Cause | None = blocked.cause if blocked else _BACKING_OFF if backing_off else _NOT_RUNNING
        if seen.look:
            cause = self._sender.obstacle(seen.look, situation.inputs[0]) if situation.inputs else None
        stalled, stalls_in = self._timers.stall(now, situation, self._tracker.progress_at)
        waits = [self._explain_waits(situation, cause), self._measure(situation, record), stalls_in]
        idle_since = self._timers.idle_since
        observed = Observed(
            activity=seen.activity,
            restarts=record.restarts,
            last_exit=record.last_exit,
            conversation=record.conversation_problem,
            suspended=asleep or None,
            idle_since=moment(idle_since) if idle_since and session.running else None,
            retry_at=moment(record.retry_at) if backing_off else None,
            waiting=blocked.cause if isinstance(blocked, NotYet) else None,
            problem=blocked.cause if blocked and not isinstance(blocked, NotYet) else None,
            released=bool(session.status.moving and not seen.run) or None,
            question=await self._tracker.shown(seen.asked),
            last_turn=self._over_budget(situation) or stalled or self._tracker.last_turn(working=situation.in_turn),
            prompt_reply=self._tracker.log.prompt_reply,
            usage=budget.usage_of(self._tracker.log, situation.config.prices),
            work=self._meter.work,
            gateway=seen.gateway,
        )
        if session.running and (never_ready := self._timers.not_ready(now)):
            observed = observed.model_copy(update={"problem": never_ready})
        return Report(observed, min(situation.again, (seen.look and seen.look.again) or NEVER, *waits))

    def _explain_waits(self, situation: Situation, cause: Cause | None) -> float:
        if first := next((each for each in situation.held if each.name), None):
            hold = situation.budget_hold
            self._queue.hold(
                first, Cause(reason=TurnFailure.OVER_BUDGET, message=hold.message) if hold else _LOOKING_UP
            )
        return self._sender.explain_wait(situation.inputs, cause)

    def _measure(self, situation: Situation, record: Record) -> float:
        occasion = record.run, record.ended_run, self._tracker.log.ended_at, self._queue.ledger.last_input_at
        reported = situation.session.observed
        if self._first and reported and (reported.work or not situation.seen.live):
            self._meter.assume(occasion, reported.work)
        self._first = False
        if not record.run:
            return NEVER
        # A harness that does not say when it works may be working at any time.
        working = situation.seen.live and (situation.in_turn or not situation.seen.activity)
        return self._meter.refresh(occasion, working=working)

    def _over_budget(self, situation: Situation) -> LastTurn | None:
        """Only once it holds something up: a turn that ended well as it spent the last cent has not failed."""
        hold, log = situation.budget_hold, self._tracker.log
        if not hold or not (situation.held or self._tracker.will_carry_on or hold.reason == budget.PRICE_UNKNOWN):
            return None
        return LastTurn(
            id=turn_id(f"{hold.reason} {situation.settings.budget} {log.day and log.day.date}"),
            outcome=TurnOutcome.FAILED,
            reason=TurnFailure.OVER_BUDGET,
            summary=hold.message,
            needs_person=True,
            ended_at=moment(log.ended_at) if log.ended_at else None,
        )
