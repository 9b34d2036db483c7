"""What a command, or a comment that may be an answer, leads to. Pure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

from loopkeeper_api import labels
from loopkeeper_api.answers import NotAnAnswer, read_answer
from loopkeeper_api.config import Config
from loopkeeper_api.message import Message
from loopkeeper_api.meta import Json
from loopkeeper_api.session import Session, Stage
from loopkeeper_api.turns import Question, QuestionKind
from loopkeeper_operator.intake.choices import USAGE
from loopkeeper_operator.intake.index import current_item
from loopkeeper_operator.intake.phrases import ALL_COMMANDS, COMMANDS
from loopkeeper_operator.intake.requests import MAX_ARGUMENT, Origin, Request, is_held
from loopkeeper_operator.reports import questions, status
from loopkeeper_operator.reports.notices import QUESTION_GONE
from loopkeeper_operator.reports.questions import HOW_TO_ANSWER, answers_to, open_question, plain_id
from loopkeeper_operator.reports.records import Asked, SessionRecord, message_record

HELP = f"""\
| Command | Does |
|---|---|
| `/loop start` | Starts the session, continues a closed one, or tries a failed one again |
| `/loop status` | Says where it stands |
| `/loop allow`, `/loop allow always`, `/loop deny WHY` | Answers a permission or a plan |
| `/loop answer TEXT-OR-NUMBER` | Answers a choice |
| `/loop interrupt` | Ends the running turn |
| `/loop pause`, `/loop resume` | Holds messages back, and lets them go |
| `/loop fresh` | Starts a new conversation in the same workspace |
| `/loop budget N` | Lets the session spend N US dollars in all |
| `/loop stop` | Ends the work, and keeps the terminal for reading |

To choose what runs: `{USAGE}`.

A command counts at the start of a comment. Any other comment is a message to the agent."""

_ORDERS = {"interrupt": labels.INTERRUPTED_AT, "fresh": labels.FRESH_AT}
_AMBIGUOUS_FOR = timedelta(minutes=10)
_DOLLARS = re.compile(r"\$? ?([0-9]{1,7}(?:\.[0-9]{1,2})?) ?(?:\$|usd|dollars?)?[.!]*", re.IGNORECASE)


@dataclass(frozen=True)
class Verdict:
    notice: str | None = None  # what the author is told
    patch: Json = field(default_factory=dict)  # for the session
    answer: tuple[str, str] | None = None  # a question's id, and the text that answers it
    warns_of: str | None = None
    spent: bool = False  # the comment was an answer, good or bad, and so is no message
    wait: bool = False  # it depends on a comment of ours that may or may not have been posted


@dataclass(frozen=True)
class Situation:
    session: Session
    record: SessionRecord
    messages: Sequence[Message]  # the session's


def decide(request: Request, origin: Origin, now: Situation | None, config: Config) -> Verdict:
    command = request.command
    if request.notice:
        return Verdict(request.notice)
    if command is None:
        return _plain_comment(request.argument, origin, now) if now else Verdict()
    if command == "help" or command not in ALL_COMMANDS:
        lead = "These are the commands:" if command in ("help", "") else "That is not a command. These are:"
        return Verdict(f"{lead}\n\n{HELP}")
    if now is None or command in COMMANDS:  # intake carries those out, if there is a session
        return Verdict("There is no session here. Comment `/loop start` to start one.")
    if command == "status":
        return Verdict(_status(now, config))
    if command == "budget":
        return _budget(request.argument, origin, now)
    if not now.session.running:
        return Verdict("The session is closed, so that did nothing. Comment `/loop start` to continue it.")
    if command == "interrupt" and _is_at_rest(now):
        return Verdict("No turn is running, so there was nothing to interrupt. `/loop stop` ends the session.")
    if command in _ORDERS:
        return Verdict(patch={"metadata": {"annotations": {_ORDERS[command]: origin.stamp()}}})
    return _answer(command, request.argument, origin, now, config)


def _is_at_rest(now: Situation) -> bool:
    on_its_way = any(not (message.finished or is_held(message)) for message in now.messages)
    return now.session.status.stage in (Stage.IDLE, Stage.IN_REVIEW) and not on_its_way


def _status(now: Situation, config: Config) -> str:
    asks = _asked_now(now) if open_question(now.session) and config.reports.questions else None
    return "\n\n".join(filter(None, ["This is where the session stands:", status.block(now.session, config), asks]))


def _budget(argument: str, origin: Origin, now: Situation) -> Verdict:
    if not (amount := _DOLLARS.fullmatch(argument)):
        return Verdict("Give the budget in US dollars, like `/loop budget 30`.")
    for other in now.messages:
        if message_record(other).obeyed and (request := Request.of(other)) and request.command == "budget":
            then = Origin.of(other) or origin
            if (then.at, then.comment or 0) > (origin.at, origin.comment or 0):
                return Verdict("A later `/loop budget` has been carried out, and that one stands.")
    return Verdict(patch={"spec": {"budget": float(amount[1])}})


def _plain_comment(words: str, origin: Origin, now: Situation) -> Verdict:
    """It answers a Choice that its author could see. Otherwise it is a message."""
    question = open_question(now.session)
    asked = next((each for each in now.record.questions if question and each.id == question.id), None)
    if not question or not asked or origin.place != current_item(now.session):
        return Verdict()
    if asked.in_doubt:
        return Verdict(wait=True)
    if not (asked.comment and asked.comment.is_before(origin)) or answers_to(asked.id, now.messages):
        return Verdict()
    if question.kind is QuestionKind.CHOICE:
        return replace(_checked(question, words), spent=True) if len(words) <= MAX_ARGUMENT else Verdict()
    hint = (
        f"The agent gets your comment after [its question]({asked.comment.url}) is answered, "
        f"which takes a command: {HOW_TO_ANSWER[question.kind]}."
    )
    return Verdict(None if any(message_record(other).notice == hint for other in now.messages) else hint)


def _answer(command: str, argument: str, origin: Origin, now: Situation, config: Config) -> Verdict:
    if not config.reports.questions:
        return Verdict("Questions are not posted here. Answer at the terminal, or with `kubectl loop answer`.")
    if any(asked.in_doubt for asked in now.record.questions):
        return Verdict(wait=True)
    if len(argument) > MAX_ARGUMENT:
        return Verdict(f"An answer has at most {MAX_ARGUMENT:,} characters, so that did nothing.")
    seen = [asked for asked in now.record.questions if asked.comment and asked.comment.is_before(origin)]
    text, named = argument if command == "answer" else f"{command} {argument}".strip(), None
    if command == "allow":
        words = [word.strip("`.!") for word in argument.split()]
        others = [word for word in words if word and word.lower() != "always"]
        named = next((asked for asked in seen if [plain_id(asked.id).lower()] == [w.lower() for w in others]), None)
        if others and not named:
            forms = "`/loop allow` takes only `always` or a question's id after it, so that granted nothing."
            return Verdict(f"{forms} {_asked_now(now)}")
        text = "allow always" if "always" in map(str.lower, words) else "allow"
    if not seen:
        return Verdict(f"No question had been posted when you wrote that, so it did nothing. {_asked_now(now)}")
    asked, question = named or seen[-1], open_question(now.session)
    if not question or question.id != asked.id:
        return Verdict(f"{QUESTION_GONE} {_asked_now(now)}")
    verdict = _checked(question, text)
    if verdict.answer and question.kind is not QuestionKind.CHOICE and read_answer(question, text).allow:
        if asked.partial:
            return Verdict("Only a part of that question fits here, so it can be allowed only at the terminal.")
        if not named and len(seen) > 1 and _may_be_meant(seen[-2], origin, now):
            return _after_warning(verdict, question, origin, now)
    return verdict


def _checked(question: Question, text: str) -> Verdict:
    try:
        if not text:
            raise NotAnAnswer("it is empty")
        read_answer(question, text)
    except NotAnAnswer as error:
        return Verdict(f"That is no answer: {error}. Reply with {HOW_TO_ANSWER[question.kind]}.")
    return Verdict(answer=(question.id, text))


def _may_be_meant(earlier: Asked, origin: Origin, now: Situation) -> bool:
    """Its author may have been looking at the earlier question, and not have known that it was settled."""
    if earlier.answered_here or any(Origin.of(answer) for answer in answers_to(earlier.id, now.messages)):
        return False
    return earlier.ended is None or origin.at - earlier.ended < _AMBIGUOUS_FOR


def _after_warning(grant: Verdict, question: Question, origin: Origin, now: Situation) -> Verdict:
    """The grant counts only if its author could see what it is for."""
    warnings = [record for record in map(message_record, now.messages) if record.warns_of == question.id]
    if any(warning.comment and warning.comment.is_before(origin) for warning in warnings):
        return grant
    if not all(warning.told for warning in warnings):
        return Verdict(wait=True)
    notice = (
        "That granted nothing, since you may have meant the previous question, which has been settled elsewhere. "
        f"The agent now asks:\n\n{questions.shown(question)[0]}\n\n"
        f"To grant this, repeat your command, or comment `/loop allow {plain_id(question.id)}`."
    )
    return Verdict(notice, warns_of=question.id)


def _asked_now(now: Situation) -> str:
    if not (question := open_question(now.session)):
        return "The agent asks nothing at the moment."
    posted = next((asked.comment for asked in now.record.questions if asked.id == question.id), None)
    if not posted:
        return "The agent has a question that is not posted here; the terminal shows it."
    return f"To answer [the open question]({posted.url}), reply with {HOW_TO_ANSWER[question.kind]}."
