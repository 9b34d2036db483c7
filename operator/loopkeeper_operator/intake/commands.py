"""What a `/loop` command asks for, or a comment that may be an answer."""

import re
from dataclasses import replace

from loopkeeper_api import labels
from loopkeeper_api.config import Config
from loopkeeper_api.names import resource_name
from loopkeeper_api.turns import QuestionKind
from loopkeeper_operator.intake import choices, control, messaging, phrases, requests
from loopkeeper_operator.intake.events import Said
from loopkeeper_operator.intake.facts import Facts
from loopkeeper_operator.intake.journal import Act, JournalEntry
from loopkeeper_operator.intake.repeats import began
from loopkeeper_operator.intake.requests import MAX_ARGUMENT, Request
from loopkeeper_operator.intake.steps import COMMENT, COMMENTED_AT, Create, Ignore, Send, Step, Update
from loopkeeper_operator.intake.visible import visible
from loopkeeper_operator.needs import Need, need

_OPENING_MENTION = re.compile(r"\A@[\w-]+[\s,:]+")


def interpret(event: Said, config: Config, facts: Facts) -> Step | None:
    """For anything that an authorised person says. None if it is an ordinary comment or review."""
    if event.kind != "comment":
        return None
    if not (command := phrases.command(event.body)):
        return _possible_answer(event, config, facts)
    if command.act:
        return _control(event, command.act, command, config, facts)
    session = facts.recipient
    if session and event.polled and event.at < began(session):
        return Ignore(f"it is older than the session {session.name}")
    argument, words = _parts(command)
    request = Request(command=command.word, argument=argument[: MAX_ARGUMENT + 1])
    if words and session and session.running and isinstance(said := messaging.said(event, words, config, facts), Send):
        return Send(requests.held(said.body, request.model_copy(update={"deliver": True})), _stored(request))
    send = _request(event, request, facts)
    return send if session else replace(Ignore.no_session(event.item), otherwise=send)


def _control(event: Said, act: Act, command: phrases.Command, config: Config, facts: Facts) -> Step:
    entry = JournalEntry(act=act, at=event.at, comment=event.handle)
    try:
        asked, rest = choices.from_options(command.rest, config) if act is Act.START else (None, command.rest)
        step = control.act(entry, event, config, facts, asked)
    except choices.BadChoice as refusal:
        return _request(event, Request(command=command.word, notice=f"That started nothing: {refusal}."), facts)
    if isinstance(step, Update) and act is Act.START and need(step.session) is Need.FAILURE:
        step.patch["metadata"]["annotations"][labels.RESTARTED_AT] = messaging.origin(event).stamp()
        return replace(step, note=f"the session {step.session.name} tries again")
    if isinstance(step, Ignore) and not facts.recipient and act is not Act.START and not facts.history.has(entry):
        return replace(step, otherwise=_request(event, Request(command=command.word), facts))
    if isinstance(step, Create | Update) or not rest or act is Act.STOP:
        return step
    return messaging.said(event, rest, config, facts)


def _parts(command: phrases.Command) -> tuple[str, str]:
    """The command's argument, and the words that are for the agent."""
    match command.word:
        case "deny" | "answer":
            return phrases.own_words(visible(command.rest)), ""
        case "interrupt" | "fresh":
            return "", phrases.own_words(command.rest)
        case "allow" | "budget":
            return command.line, phrases.own_words(command.below)
    return "", ""


def _possible_answer(event: Said, config: Config, facts: Facts) -> Step | None:
    """Only the operator knows whether the question was on the item when this was written."""
    session = facts.recipient
    question = session and session.running and session.observed and session.observed.question
    if not (question and config.reports.questions and (words := phrases.own_words(visible(event.body)))):
        return None
    aside = facts.audience.is_aside(event)
    if aside and (question.kind is not QuestionKind.CHOICE or "@" in words):
        return None
    if facts.audience.config.hear == "mentions":
        words = _OPENING_MENTION.sub("", words)
    if not isinstance(said := messaging.said(event, event.body, config, facts, aside=aside), Send):
        return said
    return replace(said, body=requests.held(said.body, Request(argument=words[: MAX_ARGUMENT + 1], deliver=True)))


def _request(event: Said, request: Request, facts: Facts) -> Send:
    annotations = messaging.origin(event).annotation()
    if event.handle:
        annotations |= {COMMENT: event.handle, COMMENTED_AT: f"{event.at.timestamp():.0f}"}
    session = facts.recipient.name if facts.recipient else resource_name(event.item)
    message = {
        "metadata": {"name": messaging.message_name(event, event.key, facts), "annotations": annotations},
        "spec": {"session": session, "text": f"/loop {request.command}"},
    }
    return Send(requests.held(message, request), _stored(request))


def _stored(request: Request) -> str:
    """It goes into the log, so it does not repeat a word that may be anything."""
    known = request.command in phrases.ALL_COMMANDS
    return f"the operator answers {f'`/loop {request.command}`' if known else 'it with the list of commands'}"
