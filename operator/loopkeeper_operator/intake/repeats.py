"""The one place that decides whether a change to a session is new, from what the cluster stores.

A comment needs no decision: its message has a name that follows from its id, and the API server refuses a second.
"""

from datetime import datetime

from loopkeeper_api.session import Session
from loopkeeper_operator.intake.events import ItemEvent
from loopkeeper_operator.intake.facts import Facts
from loopkeeper_operator.intake.journal import Journal, JournalEntry
from loopkeeper_operator.intake.steps import Done, Ignore


def repeated_or_late(
    entry: JournalEntry, event: ItemEvent, session: Session | None, facts: Facts
) -> Done | Ignore | None:
    """None if the entry is new to the session, or is a new start where there is none."""
    history = facts.history
    if session is None:
        later = [other for other in history.entries if entry.is_before(other)]
        if later and later[-1].closes and not history.has(entry):
            return Ignore(f"{event.item} was closed or stopped since")
        if later or history.has(entry):
            return Ignore(f"it started a session for {event.item} before, and that was deleted")
        return None
    journal = Journal.of(session)
    if journal.has(entry):
        return Done(remember=entry)
    if entry.at < session.metadata.creation_timestamp:
        predecessors = [*map(Journal.of, facts.own), *([history] if entry.starts else [])]
        if any(earlier.has(entry) for earlier in predecessors):
            return Done()
    if journal.overrules(entry) or (event.polled and _overruled_by_hand(entry, session, facts)):
        return Ignore(f"something newer has happened to the session {session.name}")
    return None


def began(session: Session) -> datetime:
    """The poller may have created it a good while after the event that asked for it."""
    starts = [entry.at for entry in Journal.of(session).entries if entry.starts]
    return min([session.metadata.creation_timestamp, *starts])


def _overruled_by_hand(entry: JournalEntry, session: Session, facts: Facts) -> bool:
    """A poll can be a minute late. What a person did with kubectl in the meantime stands."""
    changed = facts.changed_by_hand.get(session.name)
    return entry.at < began(session) or (entry.topic == "state" and changed is not None and entry.at < changed)
