"""Decides what an event asks of the cluster. Pure, and shared by the receiver and the poller.

`route` gives the next step only. Once that is stored, asking again gives the one after it, so an event that was cut
short by a crash is finished by its redelivery or by the poller, and one that is complete changes nothing.
"""

from dataclasses import replace
from datetime import datetime

from loopkeeper_api import labels
from loopkeeper_api.config import Config
from loopkeeper_api.github_config import GitHubConfig
from loopkeeper_api.meta import Json
from loopkeeper_api.names import digest, resource_name
from loopkeeper_api.session import MAX_TEXT, Session, State, holder
from loopkeeper_operator.github import links, phrases, texts
from loopkeeper_operator.github.announcement import MARKER
from loopkeeper_operator.github.events import (
    CheckFailed,
    Closed,
    Event,
    ItemEvent,
    Labeled,
    Other,
    Renamed,
    Reopened,
    Said,
    Transferred,
)
from loopkeeper_operator.github.journal import JOURNAL, Act, Entry, Journal
from loopkeeper_operator.github.steps import (
    COMMENT,
    COMMENTED_AT,
    Create,
    Done,
    Facts,
    Ignore,
    Send,
    Step,
    Update,
    moved_to,
)

_STARTS = (Act.LABELED, Act.START)


def route(event: Event, config: Config, facts: Facts) -> Step:
    if refusal := screen(event, config.github):
        return refusal
    if isinstance(event, Renamed):
        return links.follow_rename(event, facts.own) or Ignore("no session goes by the repository's old name")
    if not isinstance(event, Closed) and (link := links.relink(event, config.github, facts)):
        return link
    match event:
        case Labeled():
            return _act(Entry(act=Act.LABELED, at=event.at), event, config, facts)
        case Transferred() if config.github.covers(event.to.owner, event.to.repo):
            return links.follow_transfer(event.to, facts.own) or (Done() if facts.own else _no_session(event))
        case Closed() | Transferred():
            return _act(Entry(act=Act.CLOSED, at=event.at), event, config, facts)
        case Reopened():
            return _act(Entry(act=Act.REOPENED, at=event.at), event, config, facts)
        case Said():
            return _hear(event, config, facts)
        case CheckFailed():
            key = f"check-{digest(f'{event.commit} {event.check}', 16)}"
            return _deliver(event, key, texts.check_failed(config.github.templates, event), config, facts)
    return _why_not_linked(event, config.github, facts)


def screen(event: Event, config: GitHubConfig) -> Ignore | None:
    """Why the event does not count, whatever the cluster holds."""
    items = [event.new, event.old] if isinstance(event, Renamed) else [event.item]
    if not any(config.covers(item.owner, item.repo) for item in items):
        return Ignore(f"{items[0].owner}/{items[0].repo} is not in github.repositories")
    if isinstance(event, Labeled) and not config.is_trigger(event.label):
        return Ignore(f'the label is not github.triggerLabel, which is "{config.trigger_label}"')
    if isinstance(event, Other):
        return Ignore("it asks for nothing")
    if not isinstance(event, Labeled | Reopened | Said):
        return None
    if event.actor is None or event.actor.login == "ghost":
        return Ignore("its author's account was deleted")
    if event.actor.is_bot:
        return Ignore(f"{event.actor.login} is a bot")
    if isinstance(event, Said) and MARKER in event.body:
        return Ignore("it carries the marker of an agent's own comment")
    if not config.authorizes(event.actor.login):
        return Ignore(f"{event.actor.login} is not in github.authorizedUsers")
    return None


def may_start(event: ItemEvent) -> bool:
    if isinstance(event, Said):
        return (command := phrases.command(event.body)) is not None and command.act is Act.START
    return isinstance(event, Labeled | Reopened)


def _hear(event: Said, config: Config, facts: Facts) -> Step:
    text = event.body
    if event.kind == "comment" and (command := phrases.command(text)):
        if command.act is None:
            return Ignore(f"not a command; known: {', '.join(f'/loop {word}' for word in phrases.COMMANDS)}")
        step = _act(Entry(act=command.act, at=event.at, comment=event.api_path), event, config, facts)
        if isinstance(step, Create | Update) or not command.rest or command.act is Act.STOP:
            return step
        text = command.rest
    elif not text.strip() and event.state not in ("approved", "changes requested"):
        return Ignore("it has no text")  # a review that only holds comments on the diff, which come by themselves
    message = texts.said(config.github.templates, event, text)
    return _deliver(event, f"{event.kind}-{event.id}", message, config, facts)


def _act(entry: Entry, event: ItemEvent, config: Config, facts: Facts) -> Step:
    """Start, stop, pause or resume."""
    session = _own(facts) if entry.act in (Act.CLOSED, Act.REOPENED) else _recipient(facts)
    if session is None:
        return _act_without_session(entry, event, config, facts)
    journal = Journal.of(session)
    if journal.has(entry) or _settled_by_predecessor(entry, session, facts):
        return Done()
    if journal.overrules(entry) or (event.polled and _overruled_by_hand(entry, session, facts)):
        return Ignore(f"something newer has happened to the session {session.name}")
    last = journal.latest()
    if entry.act in _STARTS and session not in facts.own and not session.running and last and last.act is Act.CLOSED:
        return _act_without_session(entry, event, config, facts)  # nothing would ever close the session again
    spec: Json
    if entry.topic == "paused":
        spec, became = {"paused": entry.act is Act.PAUSE}, f"{entry.act}d"
    else:
        closed = State.RETAINED if config.tmux.keep_session_on_close else State.KILLED
        state = State.RUNNING if not entry.closes else closed if session.running else session.spec.state
        spec, became = {"state": state.value}, state.value
    patch = {"metadata": {"annotations": {JOURNAL: journal.plus(entry).text()}}, "spec": spec}
    return Update(session, patch, f"the session {session.name} is {became}")


def _act_without_session(entry: Entry, event: ItemEvent, config: Config, facts: Facts) -> Step:
    if entry.act not in _STARTS or not event.subject or not event.actor:
        return replace(_no_session(event), remember=entry if entry.topic == "state" else None)
    before = facts.remembered
    if before.has(entry):
        return Ignore(f"it started a session for {event.item} before, and that was deleted")
    if (last := before.latest()) and last.closes and entry.is_before(last):
        return Ignore(f"{event.item} was closed or stopped since")
    annotations = {JOURNAL: before.plus(entry).text()}
    if event.subject.head:
        annotations[labels.BRANCH] = event.subject.head.ref
    name = resource_name(event.item)
    prompt = texts.first_message(config.github.templates, event.item, event.subject, event.actor.login)
    body = {
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"workItem": str(event.item), "prompt": prompt[:MAX_TEXT]},
    }
    return Create(body, f"started the session {name} for {event.item}", event.item, entry)


def _deliver(event: ItemEvent, key: str, text: str, config: Config, facts: Facts) -> Step:
    session, item = _recipient(facts), event.item
    if session is None:
        if not _start_is_on_its_way(event, config.github, facts):
            return _no_session(event)
    elif not session.running:
        reason = f"the session {session.name} is {session.spec.state}; comment `/loop start` to continue it"
        return Ignore(reason, provisional=True)
    elif Journal.of(session).closed_at(event.at) or (event.polled and _closed_by_hand(event.at, session, facts)):
        return Ignore(f"the session {session.name} was closed at the time", provisional=True)
    elif event.polled and event.at < _began(session):
        return Ignore(f"it is older than the session {session.name}")
    elif moved_to(session):  # a comment that is seen under both of a repository's names is still one message
        item = replace(session.item, number=item.number)
    name, recipient = f"{resource_name(item)}-{key}", session.name if session else resource_name(item)
    path = event.api_path if isinstance(event, Said) else None
    source = {COMMENT: path, COMMENTED_AT: f"{event.at.timestamp():.0f}"} if path else {}
    body = {
        "metadata": {"name": name, "labels": {labels.SOURCE: "github"}, "annotations": source},
        "spec": {"session": recipient, "text": text[:MAX_TEXT]},
    }
    held = ", which is paused" if session and session.spec.paused else "" if session else ", once that exists"
    return Send(body, f"the message {name} goes to the session {recipient}{held}")


def _start_is_on_its_way(event: ItemEvent, config: GitHubConfig, facts: Facts) -> bool:
    """A comment can overtake the label just before it. Its message then waits for the session."""
    subject = event.subject
    if event.polled or subject is None or subject.state != "open" or facts.remembered.entries:
        return False
    return any(config.is_trigger(label.name) for label in subject.labels)


def _why_not_linked(event: ItemEvent, config: GitHubConfig, facts: Facts) -> Step:
    if facts.sharing:
        return Done()
    if not event.subject or not phrases.closed_by(event.item, event.subject.body or ""):
        return Ignore("its description closes no issue")
    if not facts.closed_by_it:
        return Ignore("no issue that it closes has a session", provisional=True)
    if not links.may_share(event.subject, config, facts.account):
        return Ignore("its author is in neither github.authorizedUsers nor github.agentUsers", provisional=True)
    return Ignore("it was unlinked from the session since")


def _no_session(event: ItemEvent) -> Ignore:
    return Ignore(f"{event.item} has no session", provisional=True)


def _own(facts: Facts) -> Session | None:
    return _foremost(facts.own)


def _recipient(facts: Facts) -> Session | None:
    own, shared = _own(facts), _foremost(facts.sharing)
    return shared if shared and not (own and (own.running or not shared.running)) else own


def _foremost(sessions: list[Session]) -> Session | None:
    return holder([session for session in sessions if session.running] or sessions)


def _began(session: Session) -> datetime:
    """The poller may have created it a good while after the event that asked for it."""
    starts = [entry.at for entry in Journal.of(session).entries if entry.act in _STARTS]
    return min([session.metadata.creation_timestamp, *starts])


def _settled_by_predecessor(entry: Entry, session: Session, facts: Facts) -> bool:
    return entry.at < session.metadata.creation_timestamp and any(Journal.of(s).has(entry) for s in facts.own)


def _closed_by_hand(at: datetime, session: Session, facts: Facts) -> bool:
    span = facts.closed_by_hand.get(session.name)
    return span is not None and span[0] <= at < span[1]


def _overruled_by_hand(entry: Entry, session: Session, facts: Facts) -> bool:
    """A poll can be a minute late. What a person did with kubectl in the meantime stands."""
    span = facts.closed_by_hand.get(session.name)
    return entry.at < _began(session) or (entry.topic == "state" and span is not None and entry.at < span[1])
