"""Since when a harness has been idle, busy or starting."""

from loopkeeper_agent.session.situation import Situation
from loopkeeper_agent.session.turns import moment, turn_id
from loopkeeper_api.quantities import NEVER, format_duration
from loopkeeper_api.session import Activity, Cause
from loopkeeper_api.turns import LastTurn, TurnFailure, TurnOutcome

READY_WITHIN = 120.0
_NEVER_READY = Cause(
    reason="HarnessNotReady",
    message=f"the harness has not become ready in {format_duration(READY_WITHIN)}; attach to see why, or restart it",
)


class Timers:
    """Times are seconds since 1970."""

    def __init__(self) -> None:
        self.idle_since: float | None = None  # with nobody attached and nothing to do, so that it could be suspended
        self.between_turns_at: float | None = None  # when this run was last seen to be so
        self._busy_since: float | None = None
        self._starting_since: float | None = None
        self._run: int | None = None

    def update(self, now: float, situation: Situation) -> None:
        seen, session = situation.seen, situation.session
        look, run = seen.look, seen.run.run if seen.run and seen.live else None
        if run != self._run:
            reported = session.observed and session.observed.idle_since
            self.idle_since = reported.timestamp() if reported and self._run is None and run else None
            self.between_turns_at = self._busy_since = self._starting_since = None
            self._run = run or 0
        if seen.activity and not seen.in_turn:
            self.between_turns_at = now
        expected = situation.inputs or seen.asked or session.status.prompt_pending
        idle = look and seen.activity is Activity.IDLE and not (look.not_ready or expected)
        self.idle_since = (self.idle_since or now) if idle and seen.run and not seen.run.attached else None
        self._busy_since = (self._busy_since or now) if seen.working else None
        tells = situation.adapter and situation.adapter.has_receipts
        self._starting_since = (self._starting_since or now) if look and tells and not look.activity else None

    def not_ready(self, now: float) -> Cause | None:
        """For a harness that should say what it is doing, and has not for too long."""
        return _NEVER_READY if self._starting_since and now >= self._starting_since + READY_WITHIN else None

    def stall(self, now: float, situation: Situation, progress_at: float) -> tuple[LastTurn | None, float]:
        """The report of a turn that makes no progress, or the seconds until it would be one."""
        if not self._busy_since or not (situation.adapter and situation.adapter.reports_usage):
            return None, NEVER
        told = situation.session.observed and situation.session.observed.last_turn
        if told and told.reason == TurnFailure.STALLED and told.ended_at and progress_at < told.ended_at.timestamp():
            return told, NEVER  # also after a restart of the agent
        patience = situation.config.idle.stall_after
        if (due := max(self._busy_since, progress_at) + patience) > now:
            return None, due - now
        stalled = LastTurn(
            id=turn_id(f"stalled {due}"),
            outcome=TurnOutcome.FAILED,
            reason=TurnFailure.STALLED,
            summary=f"No model answer and no tool result for {format_duration(patience)}. Nothing has been ended; "
            "`/loop interrupt` or `kubectl loop interrupt` ends the turn.",
            needs_person=True,
            ended_at=moment(due),
        )
        return stalled, NEVER
