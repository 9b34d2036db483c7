"""Passing messages between the client and the app-server, and keeping the questions that are open."""

import os
import threading
from collections.abc import Callable

from .own_work import OwnWork, script_of
from .questions import ASYNC_INPUT, COMMAND, INPUT, PATCH, PLAN, PROPOSED_PLAN, Json, Question, can_be_asked
from .server import Server

_PLAN_ALLOWED = "Implement the plan."
_PLAN_DENIED = "The user did not approve the plan. Do not implement it."
_DENIED = "The user denied your request:"


class Relay:
    """Its public methods may be called from any thread."""

    def __init__(self, server: Server, own_work: OwnWork | None, publish: Callable[[Json], None]) -> None:
        self._server, self._own_work, self._publish = server, own_work, publish
        self._lock = threading.RLock()
        self._questions: list[Question] = []
        self._taken: set[object] = set()  # requests that the terminal is too late for
        self._shown_under: dict[object, str] = {}  # by request, the thread that the terminal was told it is from
        self._accepted: set[str] = set()  # the messages whose answers counted
        self._changes: dict[str, list[Json]] = {}  # of the patches under way, by item
        self._plans: dict[str, str] = {}  # proposed in the running turn, by thread
        self._compacting: Json = {}
        self._state: Json | None = None
        self._update()

    @property
    def settled(self) -> bool:
        """Nothing runs, and nothing waits for a person."""
        with self._lock:
            return not (self._server.turns or self._server.waiting or self._questions or self._compacting)

    def from_server(self, message: Json) -> Json | None:
        """What the client gets of it."""
        with self._lock:
            if "method" not in message:
                passes = not self._server.take_response(message)
            elif "id" in message:
                passes = self._take_request(message["id"], message["method"], message.get("params") or {})
            else:
                passes = True
                self._server.take_notification(message["method"], message.get("params") or {})
                self._take_notification(message["method"], message.get("params") or {})
            self._update()
        return message if passes else None

    def from_client(self, message: Json) -> bool:
        """Whether the server gets it."""
        with self._lock:
            if "method" not in message and message["id"] in self._taken:
                return False
            match message:
                case {"method": "turn/start" | "turn/steer", "params": {"threadId": thread, "input": parts}}:
                    self._take_input(thread, "".join(part.get("text", "") for part in parts))
                case {"method": "thread/unsubscribe", "params": {"threadId": thread}}:
                    self._close(lambda question: question.thread == thread and question.request is None)
                case {"id": request} if "method" not in message:
                    self._close(lambda question: question.request == request)
            self._update()
        return True

    def obey(self, command: Json) -> bool:
        """Carry out a command of the agent's."""
        with self._lock:
            done = True
            match command["do"]:
                case "answer":
                    done = command["message"] in self._accepted or self._answer(command)
                case "interrupt":
                    self._taken |= {question.request for question in self._questions}
                    self._questions.clear()
                    for thread, turn in self._server.turns.items():
                        self._server.request("turn/interrupt", {"threadId": thread, "turnId": turn})
                case "compact":
                    self._compacting = command
                    self._server.request(
                        "thread/compact/start", {"threadId": command["thread"]}, self._compaction_begun
                    )
            self._update()
        return done

    def _compaction_begun(self, response: Json) -> None:
        if "error" in response:
            self._compacting = {}

    def _take_request(self, request: int | str, method: str, params: Json) -> bool:
        if not can_be_asked(method, params):
            return True
        shown = params | {"changes": self._changes.get(params["itemId"], [])} if method == PATCH else dict(params)
        question = Question(os.urandom(8).hex(), method, shown, request)
        if self._is_own_work(question):
            self._server.reply(request, result=question.result(allow=True))
            return False
        self._close(lambda earlier: earlier.request == request)  # it is sent again when its thread is opened
        self._questions.append(question)
        if method == INPUT:  # or the terminal would give up on it after a few minutes
            params.update(isBlocking=True, autoResolutionMs=None)
        if self._server.main and not self._server.is_ephemeral(question.thread):
            # The terminal would leave a subagent's dialog open after an answer from elsewhere.
            params["threadId"] = self._shown_under[request] = self._server.main
        return True

    def _is_own_work(self, question: Question) -> bool:
        work, params = self._own_work, question.params
        if work and question.kind == PATCH and not params.get("grantRoot"):
            names = [name for change in params["changes"] for name in (change["path"], change["kind"].get("move_path"))]
            return bool(names) and all(map(work.covers_file, filter(None, names)))
        if work and question.kind == COMMAND and params.get("kind") == "command":
            return work.covers_script(script_of(params.get("command") or ""), params.get("cwd") or "/")
        return False

    def _take_notification(self, method: str, params: Json) -> None:
        thread = params.get("threadId", "")
        match method, params.get("item"):
            case "serverRequest/resolved", _:
                self._close(lambda question: question.request == params["requestId"])
                params["threadId"] = self._shown_under.pop(params["requestId"], thread)
            case "item/started", {"type": "fileChange", "id": item, "changes": changes}:
                self._changes[item] = changes
            case "item/completed", {"type": "fileChange", "id": item}:
                self._changes.pop(item, None)
            case "item/completed", {"type": "agentMessage", "id": item, "questions": [_, *_] as parts}:
                self._ask_in_words(ASYNC_INPUT, {"threadId": thread, "itemId": item, "questions": parts})
            case "item/completed", {"type": "plan", "text": text}:
                self._plans[thread] = text
            case "item/completed", {"type": "agentMessage", "text": text} if found := PROPOSED_PLAN.search(text):
                self._plans[thread] = found[1]  # outside plan mode, Codex leaves it in the text
            case "turn/started", _:
                self._close(lambda question: question.thread == thread and question.kind == PLAN)
            case "turn/completed", _:
                self._end_turn(thread, params["turn"]["status"])

    def _end_turn(self, thread: str, status: str) -> None:
        if self._compacting.get("thread") == thread:
            self._compacting = {}
        if (plan := self._plans.pop(thread, None)) and status == "completed":
            self._ask_in_words(PLAN, {"threadId": thread, "text": plan})
        if status != "completed":
            self._close(lambda question: question.thread == thread and question.request is None)

    def _ask_in_words(self, kind: str, params: Json) -> None:
        if params["threadId"] == self._server.main:
            self._questions.append(Question(os.urandom(8).hex(), kind, params))

    def _take_input(self, thread: str, text: str) -> None:
        for question in [question for question in self._questions if question.thread == thread]:
            if question.kind == ASYNC_INPUT:
                question.note_terminal_input(text)
            # Once the turn is over the terminal has no dialog for it, and whatever is said next is the answer.
            if not question.open_parts or (question.request is None and thread not in self._server.turns):
                self._questions.remove(question)
                if question.answers:
                    self._server.say(thread, question.async_reply())

    def _answer(self, answer: Json) -> bool:
        question = next((question for question in self._questions if question.shown()["key"] == answer["key"]), None)
        if not question:
            return False
        self._accepted.add(answer["message"])
        question.note(answer)
        if not question.open_parts:
            self._questions.remove(question)
            self._pass_on(question, answer)
        return True

    def _pass_on(self, question: Question, answer: Json) -> None:
        server, thread, why = self._server, question.thread, answer["text"]
        if question.kind == ASYNC_INPUT:
            server.say(thread, question.async_reply(), answer["message"])
        elif question.kind == PLAN and answer["allow"]:
            mode = {"mode": "default", "settings": {"model": server.threads[thread]["model"]}}
            server.say(thread, _PLAN_ALLOWED, answer["message"], {"collaborationMode": mode})
        elif question.kind == PLAN:
            server.say(thread, f"{_PLAN_DENIED} {why}".strip(), answer["message"])
        else:
            self._taken.add(question.request)
            result = question.result(allow=answer["allow"], always=answer["always"])
            if question.kind == INPUT or answer["allow"] or not why:
                server.reply(question.request, result=result)
                return
            # A refusal has no room for a reason, so that goes first, and the model reads the two together.
            reason = [{"type": "text", "text": f"{_DENIED} {why}"}]
            steer = {"threadId": thread, "expectedTurnId": server.turns.get(thread, ""), "input": reason}
            server.request("turn/steer", steer, lambda _: server.reply(question.request, result=result))

    def _close(self, which: Callable[[Question], bool]) -> None:
        self._questions = [question for question in self._questions if not which(question)]

    def _update(self) -> None:
        # A request holds up its turn, so it goes before a question that does not.
        first = min(self._questions, key=lambda question: question.request is None, default=None)
        state = {
            "question": first.shown() if first else None,
            "running": sorted(thread for thread in self._server.turns if not self._server.is_ephemeral(thread)),
            "compacting": self._compacting.get("message"),
        }
        if state != self._state:
            self._state = state
            self._publish(state)
