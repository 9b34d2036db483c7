"""Turns comments, reviews, edits, failed checks and news of a pull request into messages."""

from dataclasses import replace

from loopkeeper_api import labels
from loopkeeper_api.config import Config
from loopkeeper_api.forge_config import ForgeConfig
from loopkeeper_api.names import digest, resource_name
from loopkeeper_api.session import MAX_TEXT
from loopkeeper_operator.intake import texts
from loopkeeper_operator.intake.events import CheckFailed, CommentEdited, Edited, ItemEvent, PullRead, PullState, Said
from loopkeeper_operator.intake.facts import Facts
from loopkeeper_operator.intake.handling import Handling
from loopkeeper_operator.intake.index import moved_to
from loopkeeper_operator.intake.journal import Journal
from loopkeeper_operator.intake.repeats import began
from loopkeeper_operator.intake.requests import Origin
from loopkeeper_operator.intake.steps import COMMENT, COMMENTED_AT, Ignore, Send


def origin(event: ItemEvent) -> Origin:
    said = event.comment if isinstance(event, CommentEdited) else event if isinstance(event, Said) else None
    return Origin(
        item=str(event.item),
        at=event.at,
        author=event.actor.login if event.actor and not event.actor.bot else None,
        comment=said.id if said else None,
        thread=said.thread if said else None,
    )


def message_name(event: ItemEvent, key: str, facts: Facts) -> str:
    """The same for every receiver and the poller, also under both of a renamed repository's names."""
    session, item = facts.recipient, event.item
    if session and moved_to(session):
        item = replace(session.item, number=item.number)
    return f"{resource_name(item)}-{key}"


def said(event: Said, text: str, config: Config, facts: Facts, *, aside: bool = False) -> Send | Ignore:
    """`text` is the part of the comment that is for the agent."""
    session, bot = facts.recipient, facts.audience.is_review_bot(event)
    closed = bool(session and not session.running) or bool(event.subject and not event.subject.open)
    handling = Handling(
        key=event.key,
        review=event.review,
        words=digest(event.body, 16),
        aside=aside,
        after_close=closed and not bot,
        review_bot=bot,
    )
    return _send(event, texts.said(config.forge(event.item).templates, event, text), handling, config, facts)


def comment_edited(event: CommentEdited, config: Config, facts: Facts) -> Send | Ignore:
    comment = event.comment
    handling = _edit(event, comment.key, comment.body, aside=facts.audience.is_aside(comment))
    return _send(event, texts.comment_edited(event), handling, config, facts)


def item_edited(event: Edited, config: Config, facts: Facts) -> Send | Ignore:
    aside = facts.recipient not in facts.own  # a linked pull request's description is not the task
    handling = _edit(event, f"{event.part}-{event.item.number}", event.text, aside=aside)
    return _send(event, texts.item_edited(event), handling, config, facts)


def _edit(event: ItemEvent, key: str, words: str, aside: bool) -> Handling:
    """A webhook and a poll can differ on the time of one edit. The operator then drops the second by its words."""
    words = digest(words, 16)
    return Handling(
        key=f"edit-{digest(f'{key} {words} {event.at.timestamp()}', 16)}", words=words, edits=key, aside=aside
    )


def check_failed(event: CheckFailed, config: Config, facts: Facts) -> Send | Ignore:
    handling = Handling(key=event.key, commit=event.commit, run=event.run, news=True)
    return _send(event, texts.check_failed(config.forge(event.item).templates, event), handling, config, facts)


def pull_news(event: ItemEvent, config: Config, facts: Facts) -> Send | Ignore | None:
    """That the pull request is merged, closed or in conflict. A closed session hears it with its next message."""
    if not (pull := event.subject) or not (session := facts.recipient):
        return None
    if isinstance(event, PullRead):
        if not (event.conflicted and pull.open and pull.head):
            return None
        key, text = f"conflict-{digest(pull.head.commit, 16)}", texts.conflict(event.item, pull, pull.head)
    elif pull.pull in (PullState.MERGED, PullState.CLOSED):
        key = f"{pull.pull.lower()}-{(pull.closed_at or event.at).timestamp():.0f}"
        text = texts.pull_ended(event.item, pull)
    else:
        return None
    # Whoever caused it has asked nothing, and is not mentioned in a reply.
    return _send(
        replace(event, actor=None), text, Handling(key=key, news=True, aside=not session.running), config, facts
    )


def _send(event: ItemEvent, text: str, handling: Handling, config: Config, facts: Facts) -> Send | Ignore:
    session = facts.recipient
    waits = handling.after_close or handling.aside
    if session is None:
        if not isinstance(event, Said) or not _start_is_on_its_way(event, config.forge(event.item), facts):
            return Ignore.no_session(event.item)
    elif event.polled and event.at < began(session) and not isinstance(event, PullRead):
        return Ignore(f"it is older than the session {session.name}")
    elif not session.running and not waits:
        reason = f"the session {session.name} is {session.spec.state}; comment `/loop start` to continue it"
        return Ignore(reason, provisional=True)
    elif isinstance(event, CheckFailed) and Journal.of(session).closed_at(event.at):
        return Ignore(f"the session {session.name} was closed at the time", provisional=True)
    name, recipient = message_name(event, handling.key, facts), session.name if session else resource_name(event.item)
    annotations = origin(event).annotation() | handling.annotation()
    if isinstance(event, Said) and event.handle:
        annotations |= {COMMENT: event.handle, COMMENTED_AT: f"{event.at.timestamp():.0f}"}
    body = {
        "metadata": {"name": name, "labels": {labels.SOURCE: event.item.provider}, "annotations": annotations},
        "spec": {"session": recipient, "text": text[:MAX_TEXT]},
    }
    if session is None:
        when = ", once that exists"
    elif not session.running:
        when = f", which is {session.spec.state}; comment `/loop start` to continue it"
    else:
        when = ", which is paused" if session.spec.paused else ", with the next message" if handling.aside else ""
    return Send(body, f"the message {name} goes to the session {recipient}{when}")


def _start_is_on_its_way(event: ItemEvent, config: ForgeConfig, facts: Facts) -> bool:
    """A comment can overtake the label just before it. Its message then waits for the session."""
    subject = event.subject
    if event.polled or subject is None or not subject.open or facts.history.entries:
        return False
    return any(map(config.is_trigger, subject.labels)) or any(map(config.is_assignee, subject.assignees))
