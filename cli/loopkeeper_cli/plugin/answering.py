"""`kubectl loop answer`."""

from loopkeeper_api.answers import NotAnAnswer, read_answer
from loopkeeper_api.message import MessagePhase
from loopkeeper_api.session import Activity, Session
from loopkeeper_api.text import one_line
from loopkeeper_api.turns import Question
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import Format
from loopkeeper_cli.plugin import messages, sessions, steering
from loopkeeper_cli.plugin.kubectl import Kubectl


def answer(
    kubectl: Kubectl, session: Session, text: str, id: str | None, seconds: float | None, output: Format | None
) -> None:
    sessions.require_running(kubectl, session)
    question = _open_question(kubectl, session, id)
    try:
        read_answer(question, text)
    except NotAnAnswer as error:
        raise Failure(f"nothing was sent: {error}", 2) from None
    message = messages.create(kubectl, session, text, None, answers=question.id)
    if seconds is not None:
        message = messages.wait_delivered(kubectl, message, seconds)
    if message.status.phase is MessagePhase.FAILED:
        describe = kubectl.hint("loop", "describe", str(session.item))
        raise Failure(f"the answer was not used: {message.status.message or message.status.reason}; see {describe}")
    outcome = "is answered" if seconds is not None else "gets the answer if it is still open"
    steering.report(
        message, f"Question {question.id} of {session.item} {outcome}: {one_line(question.text, 200)}", output
    )


def _open_question(kubectl: Kubectl, session: Session, id: str | None) -> Question:
    seen, ref = session.observed, str(session.item)
    if seen and seen.question:
        if id in (None, seen.question.id):
            return seen.question
        describe = kubectl.hint("loop", "describe", ref)
        raise Failure(f"question {id} is not open, so nothing was sent; {describe} shows the one that is")
    if seen and seen.activity is Activity.NEEDS_INPUT:
        attach = kubectl.hint("loop", "attach", ref)
        raise Failure(f"{ref} shows a dialog that only the terminal can answer; use {attach}")
    raise Failure(f"{ref} has no open question; to reply to its words, use {kubectl.hint('loop', 'send', ref, 'TEXT')}")
