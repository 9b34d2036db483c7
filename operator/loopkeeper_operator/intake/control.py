"""Starting, stopping, pausing and resuming a session."""

from loopkeeper_api import labels
from loopkeeper_api.config import Config
from loopkeeper_api.meta import Json
from loopkeeper_api.names import resource_name
from loopkeeper_api.session import MAX_TEXT, State
from loopkeeper_operator.intake import texts
from loopkeeper_operator.intake.choices import Choices, for_session, from_labels
from loopkeeper_operator.intake.events import ItemEvent
from loopkeeper_operator.intake.facts import Facts
from loopkeeper_operator.intake.journal import JOURNAL, Act, Journal, JournalEntry
from loopkeeper_operator.intake.messaging import origin
from loopkeeper_operator.intake.repeats import repeated_or_late
from loopkeeper_operator.intake.steps import Create, Ignore, Step, Update
from loopkeeper_operator.intake.tracking import first_annotations


def act(entry: JournalEntry, event: ItemEvent, config: Config, facts: Facts, choices: Choices | None = None) -> Step:
    """`choices` are those that the event itself makes. Raises BadChoice if they come too late."""
    session = facts.session if entry.act in (Act.CLOSED, Act.REOPENED) else facts.recipient
    if session is None:
        return _without_session(entry, event, config, facts, choices)
    if old := repeated_or_late(entry, event, session, facts):
        return old
    journal = Journal.of(session)
    last = journal.latest()
    if entry.starts and session not in facts.own and not session.running and last and last.act is Act.CLOSED:
        # Nothing would ever close the session again.
        return _without_session(entry, event, config, facts, choices)
    spec: Json
    if entry.topic == "paused":
        spec, became = {"paused": entry.act is Act.PAUSE}, f"{entry.act}d"
    else:
        closed = State.RETAINED if config.tmux.keep_session_on_close else State.KILLED
        state = State.RUNNING if not entry.closes else closed if session.running else session.spec.state
        spec, became = {"state": state.value}, state.value
    spec |= for_session(session, choices or {}, config)
    patch = {"metadata": {"annotations": {JOURNAL: journal.plus(entry).text()}}, "spec": spec}
    return Update(session, patch, f"the session {session.name} is {became}", entry)


def _without_session(
    entry: JournalEntry, event: ItemEvent, config: Config, facts: Facts, choices: Choices | None
) -> Step:
    subject, actor = event.subject, event.actor
    if not entry.starts or not subject or not actor:
        # So that a start which comes after the close that followed it does not leave a session running.
        return Ignore.no_session(event.item, remember=entry if entry.closes else None)
    if old := repeated_or_late(entry, event, None, facts):
        return old
    annotations = {JOURNAL: Journal((entry,)).text()} | origin(event).annotation()
    annotations |= first_annotations(event.item, subject)
    if actor.email:
        annotations[labels.CO_AUTHOR] = f"{actor.login} <{actor.email}>"
    annotations[labels.LOOK_UP] = "true" if subject.pull or subject.comments != 0 else "false"
    name, prompt = resource_name(event.item), texts.first_message(config, event.item, subject, actor.login)
    # Labels that are added together arrive one by one, each with the whole list.
    chosen = from_labels(subject.labels, config, facts.audience.config) | (choices or {})
    body = {
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"workItem": str(event.item), "prompt": prompt[:MAX_TEXT]} | chosen,
    }
    return Create(body, f"started the session {name} for {event.item}", entry)
