"""What is kept about a session's turns, and the table of failed turns. Pure; times are seconds since 1970."""

import re
from datetime import UTC, datetime
from typing import Any

from loopkeeper_agent.harness.reading import EndedTurn, Tokens
from loopkeeper_api.config import Backoff
from loopkeeper_api.meta import Json, Model
from loopkeeper_api.names import digest
from loopkeeper_api.text import one_line
from loopkeeper_api.turns import MAX_SUMMARY, DaySpend, LastTurn, Reply, TurnFailure, TurnOutcome

TELL_A_PERSON_AFTER = 1800  # of a model that is unavailable
_AFTER_RESET = 2.0  # our clock and the provider's may differ
_LIMIT_WITH_NO_RESET = 60.0  # the least wait
_CLOCK_JITTER = 2.0
_STAMPS = ("since", "ended_at", "failing_since", "stopped_at", "replied_until")
_LIST_ITEM = re.compile(r"\s*(?:[-*+]|[0-9a-z][.)])\s", re.IGNORECASE)

_WHY_CARRY_ON = {
    TurnFailure.MODEL_UNAVAILABLE: "Your turn broke off because the model was unavailable.",
    TurnFailure.USAGE_LIMIT: "Your turn broke off at a usage limit, which has been reset.",
    TurnFailure.CONTEXT_FULL: "Your turn broke off because the context was full, and it has been compacted.",
}
_SUMMARY = {
    TurnFailure.MODEL_UNAVAILABLE: "The model is unavailable ({error}).",
    TurnFailure.USAGE_LIMIT: "A usage limit is reached ({error}).",
    TurnFailure.AUTHENTICATION_FAILED: "The model's provider refuses the credentials ({error}). "
    "It carries on when they change, or with a message.",
    TurnFailure.CONTEXT_FULL: "The context is full ({error}).",
}
_OTHER_FAILURE = "The turn failed ({error}). Send a message to try again."
_COMPACTING_FAILED = (
    " Compacting did not help; `/loop fresh` or `kubectl loop restart --fresh` starts a new conversation."
)


class CarryOn(Model):
    """A request to the harness that becomes due, unless it is given something else after `since`."""

    key: str
    why: str
    since: float
    due: float
    compact: bool = False  # first

    def wait(self, now: float) -> float:
        """The seconds that are left. It is due at once if the clock has been set back to before its cause."""
        return max(self.due - now, 0) if now > self.since - _AFTER_RESET else 0


class TurnLog(Model):
    since: float = 0  # turns that ended before this are not reported; 0 until the log is begun
    cursors: dict[str, Json] = {}  # by harness
    usage: dict[str, Tokens] = {}  # by model
    worked: float = 0
    day: DaySpend | None = None

    last: LastTurn | None = None
    ended_at: float = 0
    failures: int = 0  # in a row, for the reason in `last`
    failing_since: float = 0
    refused_credentials: str = ""  # a digest
    carry_on: CarryOn | None = None
    stopped_at: float = 0  # when we last ended a turn on purpose
    replied_until: float = 0  # messages sent before this get no reply from a turn that carries on
    prompt_reply: Reply | None = None

    def but(self, **changes: Any) -> "TurnLog":
        return self.model_copy(update=changes)

    @property
    def failure(self) -> str | None:
        return self.last.reason if self.last and self.failures else None


def turn_id(key: str) -> str:
    return f"t{digest(key, 11)}"


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)


def after_turn(log: TurnLog, turn: EndedTurn, backoff: Backoff, now: float) -> TurnLog:
    """The turn's words are masked already."""
    log = log.but(worked=log.worked + max(turn.ended_at - turn.started_at, 0))
    if turn.outcome is not TurnOutcome.ANSWERED and turn.started_at <= log.stopped_at:
        return log  # the turn that we stopped, which `after_stop` has dealt with
    if turn.outcome is TurnOutcome.FAILED:
        return _after_failure(log, turn, turn.failure or TurnFailure.OTHER, backoff, now)
    asks = turn.outcome is TurnOutcome.ANSWERED and _question_in(turn.words)
    last = LastTurn(
        id=turn_id(turn.key),
        outcome=turn.outcome,
        summary=one_line(asks or turn.words, MAX_SUMMARY),
        asks=bool(asks) or None,
        ended_at=moment(turn.ended_at),
    )
    return log.but(last=last, ended_at=turn.ended_at, failures=0, refused_credentials="", carry_on=None)


def _after_failure(log: TurnLog, turn: EndedTurn, reason: TurnFailure, backoff: Backoff, now: float) -> TurnLog:
    again = log.failure == reason
    failures, since = (log.failures + 1, log.failing_since) if again else (1, turn.ended_at)
    wait = min(backoff.initial * 2.0 ** min(failures - 1, 40), backoff.max)
    due: float | None = None
    match reason:
        case TurnFailure.MODEL_UNAVAILABLE:
            due = now + wait
        case TurnFailure.USAGE_LIMIT if turn.resets_at and turn.resets_at > turn.ended_at:
            due = turn.resets_at + _AFTER_RESET
        case TurnFailure.USAGE_LIMIT:
            due = now + max(wait, _LIMIT_WITH_NO_RESET)
        case TurnFailure.CONTEXT_FULL if not again:
            due = now
    lasting = turn.ended_at - since >= TELL_A_PERSON_AFTER and not turn.resets_at
    summary = _SUMMARY.get(reason, _OTHER_FAILURE).format(error=one_line(turn.words, 150) or "no reason given")
    if reason is TurnFailure.CONTEXT_FULL and again:
        summary += _COMPACTING_FAILED
    elif lasting and due:
        summary += " That has lasted for over 30 minutes; it is still tried again."
    last = LastTurn(
        # What we try again by ourselves is one failure. A person who tried again must hear that it failed again.
        id=log.last.id if log.last and again and due else turn_id(turn.key),
        outcome=TurnOutcome.FAILED,
        reason=reason,
        summary=summary,
        needs_person=due is None or lasting or None,
        ended_at=moment(turn.ended_at),
        retry_at=moment(due) if due else None,
    )
    carry_on = None
    if due:
        compact = reason is TurnFailure.CONTEXT_FULL
        carry_on = CarryOn(key=turn.key, why=_WHY_CARRY_ON[reason], since=turn.ended_at, due=due, compact=compact)
    return log.but(
        last=last,
        ended_at=turn.ended_at,
        failures=failures,
        failing_since=since,
        refused_credentials="",
        carry_on=carry_on,
    )


def after_progress(log: TurnLog, at: float) -> TurnLog:
    """The model has answered, so a failure before that is over. A full context is over only when a turn ends well."""
    if not log.last or at <= log.ended_at or log.failure in (None, TurnFailure.CONTEXT_FULL):
        return log
    return log.but(last=None, failures=0, refused_credentials="", carry_on=None)


def after_stop(log: TurnLog, why: str, now: float, *, resume: bool) -> TurnLog:
    """We have ended a turn. With `resume` it carries on once that is allowed again."""
    key = f"stopped {now}"
    last = LastTurn(id=turn_id(key), outcome=TurnOutcome.INTERRUPTED, summary=why, ended_at=moment(now))
    carry_on = CarryOn(key=key, why=f"{why} That no longer holds.", since=now, due=now) if resume else None
    return log.but(last=last, ended_at=now, stopped_at=now, failures=0, refused_credentials="", carry_on=carry_on)


def after_repair(log: TurnLog, now: float) -> TurnLog:
    """The credentials have changed or somebody restarted the harness, so a turn that failed is tried again now."""
    if not log.last or not log.failure:
        return log
    carry_on = CarryOn(key=f"repaired {now}", why="Your turn broke off with an error.", since=now, due=now)
    last = log.last.model_copy(update={"needs_person": None, "retry_at": moment(now)})
    return log.but(last=last, refused_credentials="", carry_on=carry_on)


def afresh(log: TurnLog, now: float) -> TurnLog:
    """For a new conversation or a new resource. What was spent stays."""
    return TurnLog(since=now, replied_until=now, cursors=log.cursors, usage=log.usage, worked=log.worked, day=log.day)


def after_clock_set_back(log: TurnLog, last_input_at: float, now: float) -> tuple[TurnLog, float]:
    """Both, with no time that lies ahead. Whatever happens next would otherwise seem to have happened before it."""
    stamps = {name: getattr(log, name) for name in _STAMPS}
    if max(last_input_at, *stamps.values()) <= now + _CLOCK_JITTER:
        return log, last_input_at
    if pending := pending_carry_on(log, last_input_at):
        pending = pending.model_copy(update={"since": now, "due": now + pending.wait(now)})
    return log.but(carry_on=pending, **{name: min(at, now) for name, at in stamps.items()}), min(last_input_at, now)


def pending_carry_on(log: TurnLog, last_input_at: float) -> CarryOn | None:
    return log.carry_on if log.carry_on and last_input_at <= log.carry_on.since else None


def last_turn(log: TurnLog, last_input_at: float, *, working: bool) -> LastTurn | None:
    """As it is reported. While the harness works on later input, the turn before it asks nothing of anybody."""
    last = log.last
    if not last or not (working or last_input_at > log.ended_at):
        return last
    still_failing = last.needs_person if last.retry_at else None
    return last.model_copy(update={"asks": None, "retry_at": None, "needs_person": still_failing})


def _question_in(words: str) -> str:
    """The question that the words end in, if they do. A list of options may follow it."""
    lines = (line for line in reversed(words.splitlines()) if line.strip())
    last = next((line for line in lines if not _LIST_ITEM.match(line) or _ends_as_question(line)), "")
    return re.split(r"(?<=[.!])\s+(?=[A-Z])", last)[-1] if _ends_as_question(last) else ""


def _ends_as_question(line: str) -> bool:
    return line.rstrip(" *_)\"'").endswith(("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}"))
