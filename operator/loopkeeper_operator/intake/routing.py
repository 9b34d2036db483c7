"""Decides what an event asks of the cluster. Pure, and shared by the receiver and the poller.

`route` gives the next step only. Once that is stored, asking again gives the one after it, so an event that was cut
short by a crash is finished by its redelivery or by the poller, and one that is complete changes nothing.
"""

from loopkeeper_api.config import Config
from loopkeeper_operator.intake import choices, commands, control, links, messaging, phrases, requests
from loopkeeper_operator.intake.audience import Audience
from loopkeeper_operator.intake.events import (
    Assigned,
    CheckChanged,
    CheckFailed,
    Closed,
    CommentEdited,
    Edited,
    Event,
    ItemEvent,
    Labeled,
    Other,
    PullRead,
    Pushed,
    Renamed,
    Reopened,
    Said,
    Transferred,
)
from loopkeeper_operator.intake.facts import Facts
from loopkeeper_operator.intake.journal import Act, JournalEntry
from loopkeeper_operator.intake.steps import Done, Ignore, Send, Step, Update
from loopkeeper_operator.intake.visible import is_agents_own, visible


def route(event: Event, config: Config, facts: Facts) -> Step:
    if refusal := screen(event, facts.audience):
        return refusal
    if isinstance(event, Renamed):
        return links.follow_rename(event, facts.own) or Ignore("no session goes by the repository's old name")
    if not isinstance(event, Closed) and (link := links.relink(event, facts)):
        return link
    match event:
        case Labeled() | Assigned():
            return _start(event, config, facts)
        case Transferred() if facts.audience.config.lists(event.to):
            return links.follow_transfer(event.to, facts.own) or (
                Done() if facts.own else Ignore.no_session(event.item)
            )
        case Closed() | Transferred():
            step = control.act(JournalEntry(act=Act.CLOSED, at=event.at), event, config, facts)
            return step if isinstance(step, Update) else messaging.pull_news(event, config, facts) or step
        case Reopened():
            return control.act(JournalEntry(act=Act.REOPENED, at=event.at), event, config, facts)
        case Said():
            return _hear(event, config, facts)
        case CommentEdited():
            return messaging.comment_edited(event, config, facts)
        case Edited() if facts.recipient and facts.audience.authorizes(event.actor, event.item):
            return messaging.item_edited(event, config, facts)
        case Edited() if facts.recipient:
            return Ignore(facts.audience.why_not(event.actor))
        case CheckFailed():
            return messaging.check_failed(event, config, facts)
        case CheckChanged():
            return Ignore("the check did not fail")
        case Pushed():
            return Ignore("a push asks for nothing")
        case PullRead() if news := messaging.pull_news(event, config, facts):
            return news
    return links.why_not_linked(event, facts)


def screen(event: Event, audience: Audience) -> Ignore | None:
    """Why the event does not count, whatever sessions there are."""
    config = audience.config
    items = [event.new, event.old] if isinstance(event, Renamed) else [event.item]
    if not any(map(config.lists, items)):
        return Ignore(f"{items[0].owner}/{items[0].repo} is not in {config.provider}.repositories")
    match event:
        case Labeled() if not config.is_trigger(event.label):
            return Ignore(f'the label is not {config.provider}.triggerLabel, which is "{config.trigger_label}"')
        case Assigned() if not config.is_assignee(event.assignee):
            return Ignore(
                f'the assignee is not {config.provider}.triggerAssignee, which is "{config.trigger_assignee}"'
            )
        case Other():
            return Ignore("it asks for nothing")
        case Labeled() | Assigned() | Reopened() | CommentEdited() if not audience.authorizes(event.actor, event.item):
            return Ignore(audience.why_not(event.actor))
        case CommentEdited() if phrases.command(event.comment.body):
            return Ignore("a command counts only in a new comment")
        case CommentEdited():
            return screen(event.comment, audience)
        case Said() if not audience.hears(event):
            return Ignore(audience.why_not(event.actor))
        case Said() if is_agents_own(event.body):
            return Ignore("it carries the marker of an agent's own comment")
    return None


def may_start(event: ItemEvent) -> bool:
    if isinstance(event, Said):
        return (command := phrases.command(event.body)) is not None and command.act is Act.START
    return isinstance(event, Labeled | Assigned | Reopened)


def _start(event: Labeled | Assigned, config: Config, facts: Facts) -> Step:
    asked = choices.from_labels([event.label] if isinstance(event, Labeled) else [], config, facts.audience.config)
    entry = JournalEntry(act=Act.LABELED, at=event.at, choice=next(iter(asked.values()), None))
    try:
        return control.act(entry, event, config, facts, asked)
    except choices.BadChoice as refusal:
        assert facts.recipient
        name = messaging.message_name(event, f"label-{event.at.timestamp():.0f}", facts)
        text = f"That label changed nothing: {refusal}."
        return Send(requests.notice(name, facts.recipient.name, messaging.origin(event), text), str(refusal))


def _hear(event: Said, config: Config, facts: Facts) -> Step:
    if not facts.audience.is_review_bot(event) and (step := commands.interpret(event, config, facts)):
        return step
    if not visible(event.body).strip() and event.state not in ("approved", "changes requested"):
        return Ignore("it has no text")  # a review that only holds comments on the diff, which bring it along
    return messaging.said(event, event.body, config, facts, aside=facts.audience.is_aside(event))
