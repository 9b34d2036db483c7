"""The app-server as the bridge knows it: its threads and turns, and the bridge's own requests to it."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path

from .questions import Json

_OWN = "loopkeeper-"


class Server:
    def __init__(self, send: Callable[[bytes], None], usage: Path) -> None:
        self.send, self._usage = send, usage
        self.threads: dict[str, Json] = {}  # those that a client has opened, which a subagent's is not
        self.main: str | None = None
        self.turns: dict[str, str] = {}  # the running one, by thread
        self.waiting: dict[str, Callable[[Json], None]] = {}
        self._numbers = itertools.count()

    def request(self, method: str, params: Json, then: Callable[[Json], None] = lambda _: None) -> None:
        self.waiting[name := f"{_OWN}{next(self._numbers)}"] = then
        self.send(json.dumps({"id": name, "method": method, "params": params}).encode())

    def reply(self, request: object, **outcome: Json) -> None:
        self.send(json.dumps({"id": request, **outcome}).encode())

    def say(
        self,
        thread: str,
        text: str,
        message: str | None = None,
        settings: Json | None = None,
        refused: Callable[[Json], None] = lambda _: None,
    ) -> None:
        """Start a turn, or add to the running one. The rollout will name the message."""

        def started(response: Json) -> None:
            if "error" in response:
                refused(response["error"])
            else:  # its turn/started comes later, and until then all would seem to be over
                self.turns.setdefault(thread, response["result"]["turn"]["id"])

        params = {"threadId": thread, "input": [{"type": "text", "text": text}], "clientUserMessageId": message}
        self.request("turn/start", params | (settings or {}), started)

    def configured(self, then: Callable[[Json, str | None], None]) -> None:
        """Get the permissions and the model of the server's config, as the parameters that open a thread."""

        def read(response: Json) -> None:
            config = response.get("result", {}).get("config", {})
            profile = None if config.get("sandbox_mode") else config.get("default_permissions")
            permissions = {
                "approvalPolicy": config.get("approval_policy") or "on-request",
                "approvalsReviewer": config.get("approvals_reviewer") or "user",
                "sandbox": None if profile else config.get("sandbox_mode") or "workspace-write",
                "permissions": profile,
            }
            then(permissions, config.get("model"))

        self.request("config/read", {"cwd": str(Path.cwd())}, read)

    def take_response(self, response: Json) -> bool:
        """Whether it was for the bridge."""
        result = response.get("result")
        if isinstance(result, dict) and "thread" in result and "approvalPolicy" in result:
            thread = result["thread"]
            self.threads[thread["id"]] = {"model": result["model"], "ephemeral": thread["ephemeral"]}
            if not thread["ephemeral"] and not thread.get("parentThreadId"):
                self.main = thread["id"]
        if then := self.waiting.pop(response["id"], None):
            then(response)
        return bool(then)

    def take_notification(self, method: str, params: Json) -> None:
        match method:
            case "turn/started":
                self.turns[params["threadId"]] = params["turn"]["id"]
            case "turn/completed" | "thread/closed":
                self.turns.pop(params["threadId"], None)
            case "thread/settings/updated" if params["threadId"] in self.threads:
                self.threads[params["threadId"]]["model"] = params["threadSettings"]["model"]
            case "thread/tokenUsage/updated" if self.is_ephemeral(params["threadId"]):
                self._record_usage(params["threadId"], params["tokenUsage"])

    def is_ephemeral(self, thread: str) -> bool:
        """Such as the one that makes up a title, or a side conversation. It has no rollout."""
        return bool(self.threads.get(thread, {}).get("ephemeral"))

    def _record_usage(self, thread: str, usage: Json) -> None:
        known, last = self.threads[thread], usage["last"]
        # The figures are also sent again unchanged, and a fork starts with its parent's.
        if usage["total"] != known.get("total") and thread in self.turns:
            counts = {
                "input_tokens": last["inputTokens"],
                "cached_input_tokens": last["cachedInputTokens"],
                "output_tokens": last["outputTokens"],
            }
            with self._usage.open("a") as file:
                # A line break first, in case a power cut left half a line.
                file.write(f"\n{json.dumps({'model': known['model'], 'usage': counts})}\n")
        known["total"] = usage["total"]
