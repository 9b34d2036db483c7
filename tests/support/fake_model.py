"""A model API for the real coding agents to talk to. Its request log is the judge of what they heard.

with FakeModel() as model:
    turn = Hold(then=Run("touch made"))
    model.on("please build", turn, Say("built"))   # the answers to a message with these words, in order
    ...
    turn.reached.wait(); turn.release()
    assert model.times_heard("please build") == 1
"""

import contextlib
import json
import select
import threading
import time
from dataclasses import dataclass, field
from functools import cached_property, partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.fake_model_anthropic import ANTHROPIC
from tests.support.fake_model_opencode import CHAT
from tests.support.fake_model_steps import (
    Ask,
    BadKey,
    Call,
    Delegate,
    NoCredit,
    Outage,
    Plan,
    Refuse,
    Run,
    Say,
    Step,
    Together,
    TooLong,
    Usage,
    UsageLimit,
    Write,
)
from tests.support.fake_model_wire import OPENAI

__all__ = [
    "Ask",
    "BadKey",
    "Call",
    "Delegate",
    "FakeModel",
    "Hold",
    "NoCredit",
    "Outage",
    "Plan",
    "Refuse",
    "Request",
    "Run",
    "Say",
    "Together",
    "TooLong",
    "Usage",
    "UsageLimit",
    "Write",
]

_APIS = {"/v1/messages": ANTHROPIC, "/v1/responses": OPENAI, "/v1/chat/completions": CHAT}


@dataclass
class Hold:
    """A slow answer: it comes when the test releases it."""

    then: Step | Refuse = field(default_factory=lambda: Say("Done."))
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    def release(self):
        self.released.set()


@dataclass
class Request:
    """One step of a conversation: all that was said so far."""

    api: object
    body: dict
    key: str
    at: float  # time.monotonic()

    @cached_property
    def entries(self):
        """(speaker, text) in order. The speaker is `model`, `tool` or `user`, which is all other input."""
        return list(self.api.entries(self.body))

    @cached_property
    def heard(self):
        """All of the input, tool results included, as one text."""
        return "\n".join(text for speaker, text in self.entries if speaker != "model")


class FakeModel:
    """Also a proxy that lets nothing through: `strays` lists what was asked of it or of unknown paths."""

    def __init__(self, host="127.0.0.1", port=0):
        self.requests = []  # without side requests, such as for a title
        self.strays = []
        self.delay = 0.0  # seconds before every answer
        self.usage = Usage(input=10, output=1)  # of an answer that names none
        self.usual = Say("Done.")  # where no script has an answer
        self.served = []  # (model, usage) of each answer that somebody was there to take, side requests included
        self.unknown_models = set()
        self._scripts = {}
        self._server = ThreadingHTTPServer((host, port), partial(_Handler, self))
        self.url = f"http://{host}:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for steps in self._scripts.values():
            for step in steps:
                if isinstance(step, Hold):
                    step.release()
        self._server.shutdown()
        self._server.server_close()

    def on(self, words, *steps):
        """Answer input that holds these words with these steps, one a request. The usual answer is `Done.`"""
        self._scripts[words] = list(steps)

    def conversation(self, words):
        """The latest request in which these words were heard, or None."""
        return next((request for request in reversed(self.requests) if words in request.heard), None)

    def times_heard(self, words):
        """How often the words are in the latest conversation that has them."""
        request = self.conversation(words)
        return request.heard.count(words) if request else 0

    @property
    def total(self):
        """The usage of all that was served."""
        return sum((usage for _, usage in self.served), Usage())

    @property
    def tool_results(self):
        """In the latest request."""
        return [text for speaker, text in self.requests[-1].entries if speaker == "tool"]

    def _next_step(self, request):
        # Counting the model's answers keeps a script right when a request is repeated or a harness resumed.
        answers, previous = 0, None
        for speaker, text in reversed(request.entries):
            answers += speaker == "model" and previous != "model"
            previous = speaker
            for words, steps in list(self._scripts.items()):
                if speaker != "model" and words in text:
                    return steps[answers] if answers < len(steps) else self.usual
        return self.usual

    def _answer(self, request):
        if (name := request.body["model"]) in self.unknown_models:
            return Refuse(404, f"model: {name}")
        if not request.api.is_turn(request.body):
            return Say('{"title": "A title"}')
        self.requests.append(request)
        step = self._next_step(request)
        time.sleep(self.delay)
        while isinstance(step, Hold) or (isinstance(step, Refuse) and step.lifted):
            if isinstance(step, Hold):
                step.reached.set()
                step.released.wait()
            step = step.then
        return step


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, model, *args):
        self.model = model
        with contextlib.suppress(ConnectionError):  # tests kill harnesses in mid-request
            super().__init__(*args)

    def do_POST(self):
        size = int(self.headers.get("Content-Length", 0))
        data, path = self.rfile.read(size), urlsplit(self.path).path
        if len(data) < size:
            raise ConnectionAbortedError
        if path == "/v1/messages/count_tokens":
            return self._reply(200, json.dumps({"input_tokens": 10}))
        if path not in _APIS:
            return self._stray()
        key = self.headers.get("x-api-key") or self.headers.get("Authorization", "").removeprefix("Bearer ")
        request = Request(_APIS[path], json.loads(data), key, time.monotonic())
        step = self.model._answer(request)
        if isinstance(step, Refuse):
            status, headers, error = request.api.error(step)
            return self._reply(status, json.dumps(error), headers=headers)
        if select.select([self.connection], [], [], 0)[0]:  # all that a waiting client can do is hang up
            raise ConnectionAbortedError
        usage = step.usage or self.model.usage
        self.model.served.append((request.body["model"], usage))
        events = request.api.stream(request.body, step, usage)
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return self._reply(200, text, "text/event-stream")

    def _stray(self):
        self.model.strays.append(f"{self.command} {self.path}")
        self.close_connection = True
        self._reply(404, "")

    do_GET = do_HEAD = do_CONNECT = _stray

    def _reply(self, status, text, content_type="application/json", headers=None):
        data = text.encode()
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
