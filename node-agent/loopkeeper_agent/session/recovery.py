"""Making a record again for a directory that has lost its own. Pure."""

from collections.abc import Mapping
from datetime import datetime

from loopkeeper_agent.delivery.input import prompt_id
from loopkeeper_agent.delivery.ledger import LedgerEntry
from loopkeeper_agent.harness.base import Conversation
from loopkeeper_agent.runners.base import Run
from loopkeeper_agent.session.record import Record
from loopkeeper_api import labels
from loopkeeper_api.session import Cause, Observed, Session, State

_NO_CONVERSATION = Cause(
    reason="RecordLost", message="session.json was lost and nothing else names the conversation, so a new one starts"
)


def recovered(
    session: Session, ledger: Mapping[str, LedgerEntry], recalled: Conversation, run: Run | None, server: str
) -> Record:
    """From the resource, the ledger, what the harness's own files say of its conversation, and what still runs."""
    seen, asked = session.observed or Observed(), session.metadata.annotations
    entries = sorted(ledger.values(), key=lambda entry: entry.at)
    conversation = recalled
    if not conversation.id and (noted := next((e.conversation for e in reversed(entries) if e.conversation), None)):
        conversation = Conversation(id=noted, used=True)
    latest = max([1, *(entry.run for entry in entries)])
    if run and run.run:
        latest = max(latest, run.run)
    # Each conversation that began added one, and each needed a run.
    number = max((n for n in range(latest + len(entries) + 1) if prompt_id(session, n) in ledger), default=0)
    lost = not conversation.id and not (run and run.live)
    # A stop that came while the record was lost must still end the turn.
    closing = session.spec.state is State.RETAINED and seen.generation < session.metadata.generation
    interrupt = asked.get(labels.INTERRUPTED_AT)
    return Record(
        resource=session.name,
        state=State.RUNNING if closing else session.spec.state,
        closed_at=session.status.closed_at.timestamp() if session.status.closed_at else None,
        cleared=False,
        conversations={session.status.harness or "": conversation} if conversation.id else {},
        conversation_number=number + lost,
        conversation_problem=_NO_CONVERSATION if lost else seen.conversation,
        run=latest,
        ended_run=latest - 1,
        server=server if run and run.live else "",
        suspended=bool(seen.suspended),
        restarted_at=asked.get(labels.RESTARTED_AT),
        interrupted_at=None if _is_for_this_turn(interrupt, seen, entries) else interrupt,
        fresh_at=asked.get(labels.FRESH_AT),
        restarts=seen.restarts,
        last_exit=seen.last_exit,
    )


def _is_for_this_turn(stamp: str | None, seen: Observed, entries: list[LedgerEntry]) -> bool:
    """No turn has begun or ended since the interrupt. A harness that does not tell might die of a second Ctrl-C."""
    try:
        at = datetime.fromisoformat(stamp or "").timestamp()
    except ValueError:  # any value will do for the annotation
        return False
    ended = seen.last_turn.ended_at.timestamp() + 1 if seen.last_turn and seen.last_turn.ended_at else 0  # rounded down
    return seen.activity is not None and at > max([ended, *(entry.at for entry in entries if entry.end)])
