"""One run without a terminal. Unlike `codex exec`, it waits when Codex asks."""

from collections.abc import Callable

from .own_work import script_of
from .questions import Json, can_be_asked
from .relay import Relay
from .server import Server

_NO_SUCH_METHOD = -32601


class HeadlessRun:
    def __init__(self, server: Server, relay: Relay, launch: Json, end: Callable[[int], None]) -> None:
        self._server, self._relay, self._launch, self._end = server, relay, launch, end
        self._code: int | None = None

    def begin(self, text: str) -> None:
        def initialized(_: Json) -> None:
            self._server.send(b'{"method": "initialized"}')
            self._server.configured(configured)

        def configured(permissions: Json, model: str | None) -> None:
            params = permissions | {"model": model} | self._launch["open"]
            if thread := self._launch["thread"]:
                self._server.request("thread/resume", params | {"threadId": thread, "excludeTurns": True}, opened)
            else:
                self._server.request("thread/start", params, opened)

        def opened(response: Json) -> None:
            if "error" in response:
                self._fail(response["error"])
            elif message := self._launch["compact"]:
                self._relay.obey({"do": "compact", "thread": self._server.main, "message": message})
            else:
                self._server.say(response["result"]["thread"]["id"], text, refused=self._fail)

        client = {"name": "loopkeeper", "version": "1"}
        self._server.request(
            "initialize", {"clientInfo": client, "capabilities": {"experimentalApi": True}}, initialized
        )

    def take(self, message: Json | None) -> None:
        """Called for each message of the server, with what the relay has left of it."""
        match message:
            case {"id": request, "method": method, "params": params} if not can_be_asked(method, params):
                self._server.reply(request, error={"code": _NO_SUCH_METHOD, "message": "this run has no terminal"})
            case {"method": "item/completed", "params": {"item": {"type": "agentMessage" | "plan", "text": text}}}:
                print(text, flush=True)
            case {"method": "item/completed", "params": {"item": {"type": "commandExecution"} as item}}:
                print(f"$ {script_of(item['command'])}\n{item['aggregatedOutput'] or ''}({item['status']})", flush=True)
            case {"method": "item/completed", "params": {"item": {"type": "fileChange"} as item}}:
                print(*(f"{change['path']} ({item['status']})" for change in item["changes"]), sep="\n", flush=True)
            case {"method": "turn/completed", "params": {"threadId": self._server.main, "turn": turn}}:
                self._code = 0
                if turn["error"]:
                    self._fail(turn["error"])
        if self._relay.settled:
            self._end(1 if self._code is None else self._code)

    def _fail(self, error: Json) -> None:
        print(f"ERROR: {error['message']}", flush=True)
        self._code = 1
