"""What a page's buttons do. Each answers with one sentence for the person who pressed it."""

import asyncio

from aiohttp import web
from pydantic import BaseModel, ValidationError

from loopkeeper_api import labels
from loopkeeper_api.answers import NotAnAnswer, read_answer
from loopkeeper_api.message import MessagePhase
from loopkeeper_api.session import Session, State
from loopkeeper_cli.board.cluster import Cluster
from loopkeeper_cli.board.markup import open_question, sentence
from loopkeeper_cli.board.session_page import PATH
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import dollars
from loopkeeper_cli.plugin import budgets, messages, sessions, starting, steering
from loopkeeper_cli.plugin.kubectl import SESSIONS

_ANSWER_WAITS, _START_WAITS = 30.0, 10.0
_TOO_LATE = "somebody else answered first, or the agent withdrew the question, so your answer was not used"
_STAMPS = {
    "interrupt": (labels.INTERRUPTED_AT, "It was told to end its turn."),
    "restart": (labels.RESTARTED_AT, "Its harness was told to restart."),
    "fresh": (labels.FRESH_AT, "Its harness was told to restart, in a new conversation."),
}
_CHANGES: dict[str, tuple[dict[str, object], str]] = {
    "pause": ({"paused": True}, "Paused. Messages wait until you resume it."),
    "resume": ({"paused": False}, "Resumed."),
    "continue": ({"state": State.RUNNING}, "It is starting again."),
    "kill": ({"state": State.KILLED}, "Its terminal is being ended. The transcript is kept."),
}


class _Form(BaseModel):
    id: str | None = None  # names the message, so that a form that is sent twice says it once
    text: str = ""
    verdict: str = ""  # of an answer: what stands before the text
    question: str = ""
    ref: str = ""
    harness: str = ""
    profile: str = ""
    model: str = ""
    budget: str = ""


class Actions:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._kubectl = cluster, cluster.kubectl

    def routes(self) -> list[web.RouteDef]:
        action = "|".join(["send", "answer", "budget", "close", *_STAMPS, *_CHANGES])
        return [web.post("/{action:start}", self._act), web.post(f"{PATH}/{{action:{action}}}", self._act)]

    async def _act(self, request: web.Request) -> web.Response:
        action, may = request.match_info["action"], self._cluster.may
        if not {"start": may.start, "send": may.send, "answer": may.send}.get(action, may.change):
            why = "The board was started with --read-only" if self._cluster.read_only else "Your role does not allow it"
            return web.json_response({"said": f"{why}, so nothing was changed."}, status=403)
        try:
            form = _Form.model_validate_json(await request.read())
        except ValidationError:
            return web.json_response({"said": "The form could not be read, so nothing was changed."}, status=400)
        try:
            if action == "start":
                return web.json_response({"go": f"/sessions/{await self._start(form)}"})
            session = await asyncio.to_thread(self._current, request.match_info["name"])
            if action == "answer":
                return web.json_response({"said": await self._answer(session, form)})
            return web.json_response({"said": await asyncio.to_thread(self._steer, session, action, form)})
        except Failure as failure:
            return web.json_response({"said": sentence(failure)}, status=409)

    def _current(self, name: str) -> Session:
        for session in sessions.readable(Session, filter(None, [self._kubectl.get(SESSIONS, name)])):
            return session
        raise Failure("this session was deleted, so nothing was changed")

    def _steer(self, session: Session, action: str, form: _Form) -> str:
        kubectl = self._kubectl
        if action in _CHANGES:
            spec, outcome = _CHANGES[action]
            sessions.change(kubectl, session, {"spec": spec})
            return outcome
        if action == "budget":
            sessions.change(kubectl, session, {"spec": {"budget": (budget := budgets.read_dollars(form.budget))}})
            return f"Its budget is {dollars(budget)}."
        if not session.running:
            raise Failure("this session is closed; continue it first")
        if action == "send":
            messages.create(kubectl, session, messages.checked(form.text), form.id)
            return "Queued. It is delivered when you resume the session." if session.spec.paused else "Sent."
        if action == "close":
            sessions.change(kubectl, session, {"spec": {"state": steering.closed_state(kubectl)}})
            return "Closed. Its transcript and workspace are kept."
        annotation, outcome = _STAMPS[action]
        steering.stamp(kubectl, session, annotation)
        return outcome

    async def _answer(self, session: Session, form: _Form) -> str:
        question = open_question(session)
        if not question or question.id != form.question:
            raise Failure(_TOO_LATE)
        text = messages.checked(f"{form.verdict} {form.text}".strip())
        try:
            read_answer(question, text)
        except NotAnAnswer as error:
            raise Failure(f"nothing was sent: {error}") from None
        sent = await asyncio.to_thread(messages.create, self._kubectl, session, text, form.id, answers=question.id)
        feed = self._cluster.messages(f"metadata.name={sent.name}")
        async with feed.following():
            await feed.wait(lambda: feed.objects.get(sent.name, sent).status.phase.finished, _ANSWER_WAITS)
        status = feed.objects.get(sent.name, sent).status
        if status.phase is MessagePhase.FAILED:
            gone = status.reason == "QuestionGone"
            raise Failure(_TOO_LATE if gone else f"your answer was not used: {status.message or status.reason}")
        if status.phase is MessagePhase.DELIVERED:
            return "The agent has your answer."
        return "Your answer is on its way, and counts if the question is still open when it arrives."

    async def _start(self, form: _Form) -> str:
        if not (ref := form.ref.strip()):
            raise Failure("name a work item, like octo/repo#15, or paste its address")
        choices: dict[str, object] = {
            "harness": form.harness or None,
            "profile": form.profile or None,
            "model": form.model.strip() or None,
            "budget": budgets.read_dollars(form.budget) if form.budget.strip() else None,
        }
        prompt = messages.checked(form.text) if form.text.strip() else None
        session = await asyncio.to_thread(starting.start, self._kubectl, ref, choices, prompt, announce=True)
        await self._cluster.sessions.wait(lambda: session.name in self._cluster.sessions.objects, _START_WAITS)
        return session.name
