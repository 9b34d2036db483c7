"""Putting on record whose session a directory holds, and what that resource asks for. Pure."""

from loopkeeper_agent.harness.reading import Tokens
from loopkeeper_agent.session import turns
from loopkeeper_agent.session.record import Record
from loopkeeper_api.config import Config
from loopkeeper_api.meta import Condition, find_condition
from loopkeeper_api.session import Cause, PaneState, Session, State

_ANNOUNCING_FAILED = ("Refused", "BadCredentials", "Retrying")


def follow_spec(record: Record, session: Session, node: str, config: Config, now: float) -> Record:
    state, new_resource = session.spec.state, record.resource != session.name
    if new_resource:
        record = _for_new_resource(record, session, node, config, now)
    if not record.turns.since:  # what happened under a release that kept no log of turns is not reported
        record = record.but(turns=turns.afresh(record.turns, now))
    if state is not record.state or new_resource:
        closing = state is State.RETAINED and record.state is State.RUNNING and bool(record.unended)
        closed_at = None if session.running else record.closed_at or now
        record = (record.awake() if session.running else record).but(
            state=state, closed_at=closed_at, interrupting=closing
        )
    if announced := announcement(session):
        record = record.but(announcement=announced.reason)
    return record.but(work_item=str(session.item), resource=session.name, node=node)


def announcement(session: Session) -> Condition | None:
    """The Announced condition, if it belongs in the history."""
    found = find_condition(session.status.conditions, "Announced")
    return found if found and (found.status == "True" or found.reason in _ANNOUNCING_FAILED) else None


def _for_new_resource(record: Record, session: Session, node: str, config: Config, now: float) -> Record:
    """It continues the conversation, if the harness can."""
    name, seen = session.status.harness or "", session.status.observed
    log = turns.afresh(record.turns, now)
    record = record.awake().but(restarts=0, last_exit=None, conversation_problem=None)
    harness = config.harnesses.get(name)
    if harness and harness.kind == "command" and not harness.resume_command and name in record.conversations:
        record = record.without_conversation(name)
    if not record.run and seen and seen.node_name != node:
        if seen.pane is not PaneState.ABSENT:
            gone = f"the conversation and the workspace stayed on node {seen.node_name}; this is a fresh start"
            record = record.but(conversation_problem=Cause(reason="NodeLost", message=gone))
        if used := seen.usage:  # or a move would renew the budget
            spent = Tokens(
                input=used.input_tokens, cached=used.cached_tokens, output=used.output_tokens, cost=used.cost_usd or 0
            )
            log = log.but(usage={f"on {seen.node_name}": spent}, worked=used.worked_seconds, day=used.day)
    return record.but(turns=log)
