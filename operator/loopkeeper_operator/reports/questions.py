"""Posts each question of an agent, and marks its comment when it is answered or gone."""

from collections.abc import Iterable
from functools import partial

from loopkeeper_api.answers import NotAnAnswer, read_answer
from loopkeeper_api.masking import MASK, masked
from loopkeeper_api.message import Message, MessagePhase
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.settings import setting
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Session
from loopkeeper_api.turns import MAX_QUESTION, Question, QuestionKind
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.intake.index import current_item
from loopkeeper_operator.intake.requests import Origin
from loopkeeper_operator.reports import quoting
from loopkeeper_operator.reports.comments import (
    addressed,
    asker,
    hidden_key,
    loop_command,
    may_speak,
    signed,
    well_before,
)
from loopkeeper_operator.reports.forge import Place
from loopkeeper_operator.reports.outbox import Outbox
from loopkeeper_operator.reports.pace import Priority
from loopkeeper_operator.reports.records import Asked, SessionRecord, SessionRecords

_DIVIDER = "<!-- answer -->"  # what follows it is replaced when the question ends
_KEPT = 8  # of the questions that have ended
_MARK_DELAY = 0.5
_OPTIONS_ROOM = 16_000
_MOST_OPTIONS = 100

_LEADS = {
    QuestionKind.PERMISSION: "The agent asks for permission:",
    QuestionKind.CHOICE: "The agent asks:",
    QuestionKind.PLAN: "The agent asks you to approve its plan:",
}
HOW_TO_ANSWER = {
    QuestionKind.PERMISSION: "`/loop allow` (once), `/loop allow always` (from now on), or `/loop deny WHY`",
    QuestionKind.CHOICE: "`/loop answer` and a number or your own words",
    QuestionKind.PLAN: "`/loop allow` to approve it, or `/loop deny WHY` to send it back",
}


def open_question(session: Session) -> Question | None:
    return session.observed.question if session.running and session.observed else None


def answers_to(id: str, messages: Iterable[Message]) -> list[Message]:
    """Those that have been taken, or may yet be."""
    found = (message for message in messages if message.spec.answers == id)
    return [m for m in found if (m.status.observed or m.status).phase is not MessagePhase.FAILED]


def shown(question: Question) -> tuple[str, bool]:
    """The question as it stands in a comment, and whether all of it is there."""
    show = quoting.verbatim if question.kind is QuestionKind.PERMISSION else quoting.quoted
    text, whole = show(question.text)
    if options := question.options[:_MOST_OPTIONS]:
        rows = [f"<li>{quoting.inline(option, _OPTIONS_ROOM // len(options))}</li>" for option in options]
        text += "\n" + "\n".join(["<ol>", *rows, "</ol>"])
    return text, whole and len(question.text) < MAX_QUESTION


def plain_id(id: str) -> str:
    """For use between backticks."""
    return "".join(c if c.isascii() and (c.isalnum() or c in "-_.:") else "?" for c in id[:63])


def comment(session: Session, question: Question, origin: Origin | None, *, heard: bool) -> str:
    """`heard` says whether commands on the item reach us."""
    text, whole = shown(question)
    elsewhere = f"`{loop_command(session, 'answer', embedded=bool(setting('LOCAL_DIR')))} ANSWER`"
    choice = question.kind is QuestionKind.CHOICE
    if not heard:
        how = f"Answer at the terminal, or with {elsewhere}."
    elif choice:
        how = f"Reply with {'a number or ' if question.options else ''}your own words."
    elif whole:
        how = f"Reply with {HOW_TO_ANSWER[question.kind]}."
    else:
        how = "This is only a part of it, so it cannot be allowed from here. To refuse, reply `/loop deny WHY`."
    hidden = f"`{MASK}` may stand for masked text. " if not choice and MASK in masked(question.text) else ""
    small = f"<sub>{hidden}Question `{plain_id(question.id)}`. The terminal can answer it too.</sub>"
    key = hidden_key("question", session, question.id)
    return signed(key, addressed([origin], _LEADS[question.kind]), text, _DIVIDER, how, small)


def ended(body: str, session: Session, id: str, how: str) -> str:
    """A question's comment, with how it ended in place of how to answer."""
    return signed(hidden_key("question", session, id), body.partition(_DIVIDER)[0].rstrip(), _DIVIDER, how)


def ending(asked: Asked, answer: Message | None, session: Session) -> str:
    if answer is None:
        if not session.running:
            return "**Not open any more:** the session was closed."
        return "**Not open any more:** it was answered at the terminal, or its turn has ended."
    try:
        given = read_answer(Question(id=asked.id, kind=asked.kind, text=""), answer.spec.text)
        verdict = "" if asked.kind is QuestionKind.CHOICE else "allowed" if given.allow else "denied"
        verdict += " always" if given.always else ""
    except NotAnAnswer:
        verdict = ""
    origin = Origin.of(answer)
    how = "with kubectl" if not origin else f"by `{origin.author}`" if origin.author else "here"
    return f"**Answered** {how}{f': {verdict}' if verdict else ''}."


class Questions:
    def __init__(
        self, records: SessionRecords, messages: Store[Message], outbox: Outbox, config: LiveConfig, events: Recorder
    ) -> None:
        self._records, self._messages, self._outbox = records, messages, outbox
        self._config, self._events = config, events

    def consider(self, session: Session) -> None:
        record, name = self._records.of(session), session.name
        if not (record.questions or open_question(session)) or self._outbox.forge.obstacle(session.item):
            return
        if self._to_post(session, record) or any(asked.in_doubt for asked in record.questions):
            self._outbox.put(f"question {name}", Priority.QUESTION, partial(self._post, name))
        if self._to_mark(session, record):
            self._outbox.put(f"answered {name}", Priority.STATUS, partial(self._mark, name), _MARK_DELAY)

    def _to_post(self, session: Session, record: SessionRecord) -> Question | None:
        question, config = open_question(session), self._config.current
        if not (question and config.reports.questions and may_speak(session, config)):
            return None
        return None if any(asked.id == question.id and not asked.in_doubt for asked in record.questions) else question

    def _to_mark(self, session: Session, record: SessionRecord) -> Asked | None:
        """One that has ended, or that is open again after a moment in which the agent did not report it."""
        question = open_question(session)
        for asked in record.questions:
            is_open = question is not None and question.id == asked.id
            if asked.comment and is_open == bool(asked.ended):
                answers = answers_to(asked.id, self._messages.find(session.name))
                if is_open or not session.running or all(answer.finished for answer in answers):
                    return asked
        return None

    async def _post(self, name: str) -> None:
        if not (session := self._records.store.get(name)):
            return
        place, record = Place(current_item(session)), self._records.of(session)
        doubted = next((asked for asked in record.questions if asked.in_doubt), None)
        question = self._to_post(session, record)
        if doubted:
            asked = doubted
        elif question:
            began = min(self._outbox.clock.now(), question.asked_at or self._outbox.clock.now())
            asked = Asked(id=question.id, kind=question.kind, began=began, partial=not shown(question)[1])
            await self._note(session, asked)
        else:
            return
        key = hidden_key("question", session, asked.id)
        try:
            posted = None
            # With no entry it has not been posted, unless the entry was lost when the resource was restored.
            if doubted or asked.began < session.metadata.creation_timestamp:
                since = min(asked.began, session.metadata.creation_timestamp)  # our clock may have been far ahead
                look = self._outbox.find(place, key, well_before(since))
                inherited = bool(doubted) and self._records.is_inherited(session)
                posted = (found := await self._outbox.recover(key, look, inherited=inherited)) and found.posted
            if not posted and question and question.id == asked.id:
                posted = await self._outbox.post(place, key, self._comment(session, question))
        except Refused as error:
            self._events.emit(session, "report.refused", f"a question was not posted: {error}", warning=True)
            await self._note(session, asked.model_copy(update={"refused": True}))
            return
        if posted:
            await self._note(session, asked.model_copy(update={"comment": posted}))
        else:
            await self._records.update(session, lambda r: {"questions": tuple(q for q in r.questions if q != asked)})

    async def _mark(self, name: str) -> None:
        session = self._records.store.get(name)
        if not session or not (asked := self._to_mark(session, self._records.of(session))) or not asked.comment:
            return
        forge, item, question = self._outbox.forge, current_item(session), open_question(session)
        answer = next((m for m in answers_to(asked.id, self._messages.find(name)) if m.finished), None)
        try:
            if asked.ended and question:
                body = self._comment(session, question)
            else:
                body = ended(
                    await forge.read(item, asked.comment.id), session, asked.id, ending(asked, answer, session)
                )
            await self._outbox.write(forge.edit(item, asked.comment.id, body))
        except Refused as error:
            self._events.emit(session, "report.refused", f"a question was not marked: {error}", warning=True)
        here = answer is not None and Origin.of(answer) is not None
        since = None if asked.ended else self._outbox.clock.now()
        await self._note(session, asked.model_copy(update={"ended": since, "answered_here": here}))

    def _comment(self, session: Session, question: Question) -> str:
        origin = asker(session, self._messages.find(session.name))
        return comment(session, question, origin, heard=self._outbox.forge.hears(current_item(session)))

    async def _note(self, session: Session, asked: Asked) -> None:
        def with_it(record: SessionRecord) -> dict[str, object]:
            every = list(({each.id: each for each in record.questions} | {asked.id: asked}).values())
            unmarked = [each for each in every[:-_KEPT] if not (each.ended or each.refused)]
            return {"questions": (*unmarked, *every[-_KEPT:])}

        await self._records.update(session, with_it)
