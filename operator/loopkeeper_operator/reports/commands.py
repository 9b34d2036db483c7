"""Carries out the requests that intake has stored. Each step is stored before the next, and can be repeated."""

from loopkeeper_api.message import Message, MessagePhase
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.queue import WorkQueue
from loopkeeper_api.session import Session
from loopkeeper_operator.intake.requests import HELD, ORIGIN, Origin, Request, is_held
from loopkeeper_operator.intake.steps import COMMENT, COMMENTED_AT
from loopkeeper_operator.reports.records import MessageRecords, SessionRecords, message_record
from loopkeeper_operator.reports.verdicts import Situation, Verdict, decide

_OF_THE_COMMENT = (ORIGIN, COMMENT, COMMENTED_AT)  # an answer takes these over, for its reactions and its reply


class Commands:
    def __init__(self, sessions: SessionRecords, messages: MessageRecords, config: LiveConfig, clock: Clock) -> None:
        self._sessions, self._messages, self._config, self._clock = sessions, messages, config, clock
        self._waiting: set[str] = set()  # sessions with a request that waits for a comment of ours to be recorded
        self.queue = WorkQueue("commands", self._reconcile, workers=4, expected=(KubeError,))

    def consider(self, session: Session) -> None:
        if session.name in self._waiting:
            self.queue.add(session.name)

    def consider_message(self, message: Message) -> None:
        if _is_open(message) or message.spec.session in self._waiting:
            self.queue.add(message.spec.session)

    async def _reconcile(self, name: str) -> None:
        self._waiting.add(name)
        done = True
        for message in sorted(filter(_is_open, self._messages.store.find(name)), key=_as_written):
            done &= message_record(message).decided or await self._carry_out(message)
            latest = self._messages.store.get(message.name)
            if latest and _is_open(latest) and message_record(latest).decided:
                await self._finish(latest)
        if done:
            self._waiting.discard(name)

    async def _carry_out(self, message: Message) -> bool:
        """False if it has to wait."""
        request, origin, name = Request.of(message), Origin.of(message), message.spec.session
        # The receiver's cache of sessions can be ahead of ours.
        session = self._sessions.store.get(name) or await self._sessions.store.read(name)
        verdict = Verdict()
        if request and self._messages.store.get(_answer_name(message)):  # by an attempt that was cut short
            verdict = Verdict(spent=request.command is None)
        elif request and origin:
            now = Situation(session, self._sessions.of(session), self._messages.store.find(name)) if session else None
            verdict = decide(request, origin, now, self._config.current)
        if verdict.wait:
            return False
        if session and verdict.patch:
            await self._sessions.patch(session, verdict.patch)
        if verdict.answer:
            await self._send_answer(message, *verdict.answer)
        deliver = request is not None and request.deliver and not verdict.spent
        outcome = {
            "decided": True,
            "obeyed": bool(verdict.patch),
            "notice": verdict.notice,
            "warns_of": verdict.warns_of,
        }
        await self._messages.update(message, lambda _: outcome, labels={HELD: None} if deliver else None)
        return True

    async def _send_answer(self, request: Message, question: str, text: str) -> None:
        notes = {key: value for key, value in request.metadata.annotations.items() if key in _OF_THE_COMMENT}
        body = {
            "metadata": {"name": _answer_name(request), "annotations": notes},
            "spec": {"session": request.spec.session, "text": text, "answers": question},
        }
        try:
            await self._messages.create(body)
        except KubeError as error:
            if error.status != 409:
                raise

    async def _finish(self, message: Message) -> None:
        status = {
            "phase": MessagePhase.DELIVERED,
            "reason": "Command",
            "message": "it was for the operator, and not for the harness",
            "finishedAt": self._clock.now().isoformat(),
        }
        await self._messages.store.set_status(message, status)


def _is_open(message: Message) -> bool:
    return is_held(message) and not message.finished


def _as_written(message: Message) -> tuple[float, int]:
    origin = Origin.of(message)
    return (origin.at.timestamp(), origin.comment or 0) if origin else (0, 0)


def _answer_name(request: Message) -> str:
    return f"{request.name[:240]}-answer"
