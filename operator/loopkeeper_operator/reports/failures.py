"""Says once that a session will not go on without a person, for whatever reason that is not a posted question."""

from dataclasses import dataclass
from functools import partial

from loopkeeper_api import labels
from loopkeeper_api.config import Config
from loopkeeper_api.message import Message
from loopkeeper_api.names import digest
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Session
from loopkeeper_api.turns import LastTurn, TurnFailure, TurnOutcome
from loopkeeper_operator import needs
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.intake.index import current_item
from loopkeeper_operator.intake.requests import Origin
from loopkeeper_operator.reports import quoting, status
from loopkeeper_operator.reports.comments import addressed, asker, hidden_key, may_speak, signed, well_before
from loopkeeper_operator.reports.forge import Place
from loopkeeper_operator.reports.outbox import Outbox
from loopkeeper_operator.reports.pace import Priority
from loopkeeper_operator.reports.records import SessionRecord, SessionRecords, ToldFailure

_KEPT = 10
# Seconds for which these must last: they mostly pass by themselves, or somebody is at the terminal.
_PATIENCE: dict[str, float] = {
    needs.DIALOG: 5,
    "Conflict": 15,
    "NodeSilent": 120,
    "Draft": 60,
    "InputHidden": 60,
    "InputOff": 60,
}
_LEAST_PATIENCE = 0.5  # for the stage to catch up with a report of the agent's
_RETRY_PATIENCE = 45  # the old failure stays in the status for a while after another try has begun
_CARRY_ON = "Comment here to have it carry on."
_TRY_AGAIN = "Once the cause is mended, comment `/loop start` to try again."
_WAYS_OUT: dict[str, str] = {
    TurnFailure.OVER_BUDGET: "To carry on, comment `/loop budget N`, with a higher N in US dollars.",
    TurnFailure.CONTEXT_FULL: "Comment `/loop fresh` to start a new conversation in the same workspace.",
    TurnFailure.AUTHENTICATION_FAILED: "It carries on when the credentials change.",
    TurnFailure.STALLED: "Nothing has been ended. Comment `/loop interrupt` to end the turn.",
    needs.CRASH_LOOP: _TRY_AGAIN,
}


@dataclass(frozen=True)
class Failure:
    reason: str
    occasion: str
    key: str


def untold(session: Session, record: SessionRecord) -> Failure | None:
    """The same failure is news again after somebody has had it try again, or after a turn that went well."""
    reason, notes = session.status.stage_reason or "", session.metadata.annotations
    if record.dormant is not None or not (needs.need(session) is needs.Need.FAILURE or reason == needs.DIALOG):
        return None
    failed, last = _failed_turn(session), session.observed and session.observed.last_turn
    occasion = digest(f"{reason} {failed.id if failed else notes.get(labels.RESTARTED_AT)}")
    told = next((each.at for each in record.failures if each.occasion == occasion), None)
    went_well = last and last.outcome is TurnOutcome.ANSWERED and last.ended_at
    if told and not (went_well and went_well > told and not failed):
        return None
    return Failure(reason, occasion, hidden_key("failure", session, session.metadata.uid, occasion, told))


def comment(session: Session, failure: Failure, config: Config, origin: Origin | None, *, heard: bool) -> str:
    problem = session.observed and session.observed.problem
    if problem and problem.reason == failure.reason:
        said = problem.message
        way_out = _TRY_AGAIN if session.running else ""
    else:
        said = status.note(session, config)
        way_out = _WAYS_OUT.get(failure.reason, _CARRY_ON if _failed_turn(session) else "")
    if failure.reason == TurnFailure.OVER_BUDGET and session.status.over_daily_budget:
        way_out = "It carries on at midnight UTC, or when `budget.perDay` is raised."
    lead = f"The session needs you ({''.join(filter(str.isalnum, failure.reason[:63]))}):"
    return signed(failure.key, addressed([origin], lead), quoting.quoted(said)[0], way_out if heard else None)


def _failed_turn(session: Session) -> LastTurn | None:
    turn = session.observed and session.observed.last_turn
    failed = turn and (turn.needs_person or turn.outcome is TurnOutcome.FAILED)
    return turn if turn and failed and (turn.reason or TurnFailure.OTHER) == session.status.stage_reason else None


class Failures:
    def __init__(
        self, records: SessionRecords, messages: Store[Message], outbox: Outbox, config: LiveConfig, events: Recorder
    ) -> None:
        self._records, self._messages, self._outbox = records, messages, outbox
        self._config, self._events = config, events
        self._due: dict[str, tuple[str, float]] = {}  # by session: the key of its comment, and from when on
        self._needing: dict[str, str | None] = {}  # by session: the reason for which it needs a person

    def consider(self, session: Session) -> None:
        before = self._needing.pop(session.name, None)
        if needs.need(session):
            self._needing[session.name] = session.status.stage_reason
        if not (failure := self._untold(session)):
            self._due.pop(session.name, None)
        elif self._due.get(session.name, ("", 0))[0] != failure.key:
            retried = before == failure.reason and self._records.of(session).failures and not _failed_turn(session)
            patience = _RETRY_PATIENCE if retried else _PATIENCE.get(failure.reason, _LEAST_PATIENCE)
            self._due[session.name] = failure.key, self._outbox.clock.monotonic() + patience
            self._outbox.put(f"failure {session.name}", Priority.FAILURE, partial(self._post, session.name), patience)

    def forget(self, session: Session) -> None:
        self._due.pop(session.name, None)
        self._needing.pop(session.name, None)

    def _untold(self, session: Session) -> Failure | None:
        config, seen = self._config.current, session.observed
        if not config.reports.status or self._outbox.forge.obstacle(session.item):
            return None
        if seen and seen.generation != session.metadata.generation and session.status.stage_reason != "NodeSilent":
            return None
        failure = untold(session, self._records.of(session))
        return failure if failure and may_speak(session, config) else None

    async def _post(self, name: str) -> float | None:
        session = self._records.store.get(name)
        if not session or not (failure := self._untold(session)):
            return None
        if (wait := self._due[name][1] - self._outbox.clock.monotonic()) > 0:
            return wait
        item, origin = current_item(session), asker(session, self._messages.find(name))
        body = comment(session, failure, self._config.current, origin, heard=self._outbox.forge.hears(item))
        since, inherited = well_before(session.metadata.creation_timestamp), self._records.is_inherited(session)
        try:
            await self._outbox.post_once(Place(item), failure.key, body, since, inherited=inherited)
        except Refused as error:
            self._events.emit(session, "report.refused", f"a failure was not posted: {error}", warning=True)
        told = ToldFailure(occasion=failure.occasion, at=self._outbox.clock.now())

        def with_it(record: SessionRecord) -> dict[str, object]:
            others = [each for each in record.failures if each.occasion != failure.occasion]
            return {"failures": (*others[-_KEPT:], told)}

        await self._records.update(session, with_it)
        return None
