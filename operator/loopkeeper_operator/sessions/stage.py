"""Where a session's work stands, for people: its stage, the reason and a note. All pure."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from pydantic import ValidationError

from loopkeeper_api import labels
from loopkeeper_api.message import Message
from loopkeeper_api.meta import Condition, find_condition
from loopkeeper_api.session import Activity, Observed, PaneState, Phase, PullRequest, Session, Stage, State
from loopkeeper_api.text import one_line
from loopkeeper_api.turns import LastTurn, QuestionKind, TurnFailure, TurnOutcome
from loopkeeper_operator.needs import ASKED_IN_WORDS, CRASH_LOOP, DIALOG, QUESTION

MAX_NOTE = 400
MAX_TITLE = 256

# What a message can wait for that only a person ends.
_BLOCKED = frozenset({"Draft", "InputHidden", "InputOff", "OverBudget"})
_HOST_AWAY = frozenset({"HostUnreachable", "HostError"})
_HOST_PATIENCE = 30  # seconds; a session host that restarts is back sooner
_RECOVERED_AFTER = 30  # seconds that a harness must stay up for its crash loop to be over
_LOOP_RESTARTS = 2


@dataclass(frozen=True)
class Standing:
    stage: Stage
    reason: str
    note: str
    again: float | None = None  # seconds until the mere passing of time may change it


def title(session: Session) -> str | None:
    return one_line(session.metadata.annotations.get(labels.TITLE, ""), MAX_TITLE) or None


def pull_request(session: Session) -> PullRequest | None:
    try:
        return PullRequest.model_validate_json(session.metadata.annotations.get(labels.PULL_REQUEST, ""))
    except ValidationError:
        return None


def is_blocked(message: Message) -> bool:
    return not message.finished and message.status.reason in _BLOCKED


def is_starting_again(session: Session) -> bool:
    """A harness that has reported turns runs, and does not say yet what it is doing."""
    seen = session.observed
    return bool(seen and seen.pane is PaneState.LIVE and seen.last_turn and not seen.activity)


def standing(session: Session, messages: Collection[Message], now: datetime) -> Standing:
    """The session's phase, conditions and pull request are current; its stage is still the previous one."""
    ready = find_condition(session.status.conditions, "Ready") or Condition.of("Ready", False, "Pending")
    found = _standing(session, ready, messages, (now - (ready.last_transition_time or now)).total_seconds())
    return replace(found, note=one_line(found.note, MAX_NOTE))


def _standing(session: Session, ready: Condition, messages: Collection[Message], ready_for: float) -> Standing:
    seen, phase = session.observed, session.status.phase
    if not session.running:
        return _closed(session)
    if ready.reason == "NodeSilent":
        return _needs_you(ready.reason, f"{_sentence(ready.message)}; check the node and its agent pod")
    if not session.status.node_name:
        stuck = phase is Phase.FAILED or ready.reason == "PredecessorElsewhere"
        return Standing(Stage.NEEDS_YOU if stuck else Stage.QUEUED, ready.reason, _sentence(ready.message))
    if not seen:
        return Standing(Stage.WORKING, "Starting", "Starting")
    patience = None
    if problem := seen.problem:
        if problem.reason not in _HOST_AWAY or ready_for >= _HOST_PATIENCE:
            return _needs_you(problem.reason, _sentence(problem.message))
        patience = _HOST_PATIENCE - ready_for
    found = (
        _crash_loop(session, seen, ready_for)
        or _question(seen)
        or _failed_turn(seen)
        or _blocked_message(messages)
        or _under_way(session, seen, messages)
        or _at_rest(session, seen.last_turn)
    )
    return replace(found, again=patience or found.again)


def _closed(session: Session) -> Standing:
    pull, seen = session.status.pull_request, session.observed
    if seen and seen.problem and seen.problem.reason == "SaveFailed":
        return _needs_you(seen.problem.reason, _sentence(seen.problem.message))
    if pull and pull.state == "Merged":
        return Standing(Stage.CLOSED, "Merged", f"Pull request {_number(pull)} was merged")
    if session.spec.state is State.KILLED:
        return Standing(Stage.CLOSED, "Killed", "Closed, and its terminal is ended")
    return Standing(Stage.CLOSED, "Retained", "Closed, and kept for reading")


def _crash_loop(session: Session, seen: Observed, ready_for: float) -> Standing | None:
    """It lasts through the moments in which the harness runs, so that people are told once."""
    ended = f" with status {seen.last_exit.code}" if seen.last_exit else ""
    loop = _needs_you(CRASH_LOOP, f"The harness keeps exiting{ended}; `kubectl loop logs` shows its output")
    if seen.suspended:
        return None
    if seen.retry_at:
        return loop if seen.restarts >= _LOOP_RESTARTS else None
    if session.status.stage_reason != CRASH_LOOP:
        return None
    if session.status.phase is not Phase.RUNNING:
        return loop
    return replace(loop, again=_RECOVERED_AFTER - ready_for) if ready_for < _RECOVERED_AFTER else None


def _question(seen: Observed) -> Standing | None:
    if question := seen.question:
        lead = {
            QuestionKind.PERMISSION: "Asks for permission",
            QuestionKind.CHOICE: "Asks",
            QuestionKind.PLAN: "Asks you to approve a plan",
        }[question.kind]
        first = question.text.strip().partition("\n")[0]
        return _needs_you(QUESTION, first if first.startswith("Asks ") else f"{lead}: {first}")
    if seen.activity is Activity.NEEDS_INPUT:
        return _needs_you(DIALOG, "Shows a dialog that only the terminal can answer; attach and answer it")
    return None


def _failed_turn(seen: Observed) -> Standing | None:
    turn = seen.last_turn
    if not turn or not (turn.needs_person or turn.outcome is TurnOutcome.FAILED):
        return None
    reason = turn.reason or TurnFailure.OTHER
    if seen.activity is Activity.BUSY and not (reason == TurnFailure.STALLED and turn.needs_person):
        return None
    cause = _sentence(turn.summary) or f"Its turn failed ({reason})"
    if turn.retry_at and not turn.needs_person:
        when = f"{turn.retry_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
        return Standing(Stage.QUEUED, reason, f"Its turn failed, and it carries on at {when}: {turn.summary or reason}")
    return _needs_you(reason, cause)


def _blocked_message(messages: Iterable[Message]) -> Standing | None:
    first = min(filter(is_blocked, messages), key=lambda message: message.status.sequence or 0, default=None)
    return _needs_you(first.status.reason or "", f"A message waits: {first.status.message}") if first else None


def _under_way(session: Session, seen: Observed, messages: Iterable[Message]) -> Standing | None:
    if waiting := seen.waiting:
        if waiting.reason == "ProfileFull" and not session.status.slot_wait:  # it has just been given one
            return Standing(Stage.WORKING, "Starting", "Starting")
        stage = Stage.QUEUED if waiting.reason in ("NodeFull", "ProfileFull") else Stage.WORKING
        return Standing(stage, waiting.reason, _sentence(waiting.message))
    if seen.activity is Activity.BUSY:
        return Standing(Stage.WORKING, "Busy", "Working")
    # With nothing to deliver it stays at rest, so that waking it by attaching edits no comment and no label.
    awaited = is_starting_again(session) and any(each.status.sequence and not each.finished for each in messages)
    if (awaited and not session.spec.paused) or session.status.phase in (Phase.STARTING, Phase.BACKOFF):
        return Standing(Stage.WORKING, "Starting", "Starting")
    if seen.pane is PaneState.LIVE and not seen.activity and not seen.last_turn:
        return Standing(Stage.WORKING, "Running", "Running")
    return None


def _at_rest(session: Session, turn: LastTurn | None) -> Standing:
    pull = session.status.pull_request
    if turn and turn.asks:
        return _needs_you(ASKED_IN_WORDS, "Ended its turn with a question; reply to it")
    if pull and pull.state in ("Open", "Draft"):
        checks = f"; its checks are {pull.checks.lower()}" if pull.checks else ""
        state = "is a draft" if pull.state == "Draft" else "waits for review"
        return Standing(Stage.IN_REVIEW, "PullRequestOpen", f"Pull request {_number(pull)} {state}{checks}")
    if session.spec.paused:
        return Standing(Stage.IDLE, "Paused", "Paused; messages wait until it is resumed")
    if turn and turn.outcome is TurnOutcome.INTERRUPTED:
        return Standing(Stage.IDLE, "Interrupted", "Its turn was interrupted; waits for a message")
    return Standing(Stage.IDLE, "Idle", "Waits for a message")


def _needs_you(reason: str, note: str) -> Standing:
    return Standing(Stage.NEEDS_YOU, reason, note)


def _number(pull: PullRequest) -> str:
    return "#" + pull.ref.rpartition("#")[2]


def _sentence(message: str) -> str:
    """Only a plain first word gets a capital: a name or a config key must stay as it is typed."""
    first = message.partition(" ")[0]
    plain = first.isalpha() and first.islower() and first not in ("git", "tmux")
    return message[0].upper() + message[1:] if plain else message
