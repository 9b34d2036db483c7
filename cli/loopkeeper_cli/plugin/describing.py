"""`kubectl loop describe`: where one session stands, and what it asks."""

import contextlib
from collections.abc import Iterator

from loopkeeper_api.message import Message
from loopkeeper_api.meta import find_condition
from loopkeeper_api.profiles import settings_for
from loopkeeper_api.session import Session
from loopkeeper_api.turns import Question, QuestionKind, TurnOutcome
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import Format, age, dollars, say, table
from loopkeeper_cli.plugin import sessions, steering
from loopkeeper_cli.plugin.kubectl import MESSAGES, Kubectl
from loopkeeper_cli.plugin.release import Release

_MOST_MESSAGES = 5


def show(kubectl: Kubectl, session: Session, output: Format | None) -> None:
    if output not in (None, Format.WIDE):
        steering.report(session, "", output)
        return
    messages = sessions.readable(Message, kubectl.items(MESSAGES, fieldSelector=f"spec.session={session.name}"))
    messages.sort(key=lambda message: message.status.sequence or 0)
    for line in lines(kubectl, session, messages, budget_of(kubectl, session)):
        say(line)


def budget_of(kubectl: Kubectl, session: Session) -> float | None:
    """The session's own, if the config cannot be read."""
    if session.spec.budget is None:
        with contextlib.suppress(Failure):
            return settings_for(Release(kubectl).config(), session).budget
    return session.spec.budget


def spent(session: Session, budget: float | None) -> str:
    usage = session.status.observed.usage if session.status.observed else None
    cost = "nothing yet" if not usage else "not known" if usage.cost_usd is None else dollars(usage.cost_usd)
    return cost + (f", of a budget of {dollars(budget)}" if budget is not None else "")


def lines(kubectl: Kubectl, session: Session, messages: list[Message], budget: float | None) -> Iterator[str]:
    yield from table([(f"{name}:", value) for name, value in _facts(session, budget) if value])
    if waiting := [message for message in messages if not message.finished]:
        yield from ("", f"Messages that wait: {len(waiting)}")
        rows = [(f"  {m.name}", m.status.message or m.status.reason or "") for m in waiting[:_MOST_MESSAGES]]
        yield from table(rows)
    if words := _last_words(session, messages):
        yield from ("", "Last words:", *_quoted(words))
    if session.running and session.observed and (question := session.observed.question):
        yield from ("", *_question(kubectl, session, question))


def _facts(session: Session, budget: float | None) -> Iterator[tuple[str, str | None]]:
    spec, status, seen = session.spec, session.status, session.status.observed
    yield "Work item", str(session.item)
    yield "Title", status.title
    yield "Stage", status.stage
    yield "Note", status.note or sessions.standing(session)
    if pull := status.pull_request:
        yield (
            "Pull request",
            f"{pull.ref}, {pull.state.lower()}" + (f", checks {pull.checks.lower()}" if pull.checks else ""),
        )
    if seen and (work := seen.work):
        yield "Branch", f"{work.branch or 'none'}; commits: {work.commits}, not pushed: {work.unpushed}"
        yield "Change", f"+{work.insertions} -{work.deletions}; files: {work.files}"
    yield "Cost", spent(session, budget)
    if seen and (usage := seen.usage):
        yield "Tokens", f"{usage.input_tokens:,} in, {usage.cached_tokens:,} cached, {usage.output_tokens:,} out"
        yield "Worked", f"{usage.worked_seconds // 60}m{usage.worked_seconds % 60}s"
    if seen and (counts := seen.gateway):
        counted = f"{counts.input_tokens:,} in, {counts.cached_tokens:,} cached, {counts.output_tokens:,} out"
        unpriced = ", ".join(counts.unpriced_models)
        at_least = f" or more; add {unpriced} to prices for an exact budget" if unpriced else ""
        yield "Gateway", f"{counted}, {dollars(counts.cost_usd)}{at_least}"
        if counts.refused_hosts:
            yield "Refused hosts", f"{', '.join(counts.refused_hosts)} (sandbox.network.allow lets a host through)"
    if seen and (turn := seen.last_turn):
        ended = f", {age(turn.ended_at)} ago" if turn.ended_at else ""
        yield "Last turn", turn.outcome + (f" ({turn.reason})" if turn.reason else "") + ended
    yield "Harness", status.harness or spec.harness
    yield "Model", spec.model
    yield "Profile", status.profile or spec.profile
    yield (
        "Phase",
        status.phase + ", paused" * spec.paused + (f", on node {status.node_name}" if status.node_name else ""),
    )
    resumed = find_condition(status.conditions, "Resumed")
    yield "Conversation", resumed.message if resumed else None
    yield "Announcement", status.announcement_url
    yield "Resource", f"{session.name}, {age(session.metadata.creation_timestamp)} old"


def _last_words(session: Session, messages: list[Message]) -> str:
    """The whole reply where one is stored for the last turn, and otherwise its start."""
    seen = session.status.observed
    if not seen or not (turn := seen.last_turn) or turn.outcome is not TurnOutcome.ANSWERED:
        return ""
    replies = {message.status.turn: message.status.reply for message in messages}
    if seen.prompt_reply:
        replies[seen.prompt_reply.turn] = seen.prompt_reply.text
    return replies.get(turn.id) or turn.summary


def _question(kubectl: Kubectl, session: Session, question: Question) -> Iterator[str]:
    asked = f", asked {age(question.asked_at)} ago" if question.asked_at else ""
    yield f"{question.kind} {question.id}{asked}:"
    yield from _quoted(question.text)
    yield from (f"  {number}. {option}" for number, option in enumerate(question.options, 1))
    if question.kind is QuestionKind.CHOICE:
        example, others = ("1", "or with your own words") if question.options else ("TEXT", "in your own words")
    else:
        example, others = "allow", "or with `allow always`, or `deny` and why"
    command = kubectl.hint("loop", "answer", str(session.item), "--question", question.id, example)
    yield f"Answer with {command}, {others}."


def _quoted(text: str) -> list[str]:
    """With a margin, so that none of the agent's lines can pass for one of ours."""
    return [f"  > {line}".rstrip() for line in text.replace("\r\n", "\n").strip().split("\n")]
