"""Codex's questions, and the replies that its protocol expects for them."""

import json
import re
import time
from typing import Any

Json = dict[str, Any]

# Requests of the app-server, which waits for a reply.
COMMAND = "item/commandExecution/requestApproval"
PATCH = "item/fileChange/requestApproval"
ACCESS = "item/permissions/requestApproval"
TOOL = "mcpServer/elicitation/request"
INPUT = "item/tool/requestUserInput"
# These two are no requests. They outlive their turn, and the answer is a message.
ASYNC_INPUT = "asyncInput"
PLAN = "plan"

PROPOSED_PLAN = re.compile(r"^<proposed_plan>\s*(.*?)\s*^</proposed_plan>", re.DOTALL | re.MULTILINE)
_ASYNC_REPLY = "send_user_message_question_reply"


class Question:
    """One with several parts is put to a person part by part, and Codex gets the answers together."""

    def __init__(self, key: str, kind: str, params: Json, request: int | str | None = None) -> None:
        self.key, self.kind, self.params, self.request = key, kind, params, request
        self.thread: str = params["threadId"]
        self.open_parts = list(range(len(params.get("questions") or [None])))
        self.answers: dict[int, str] = {}
        self.at = time.time()

    def shown(self) -> Json:
        part = self.open_parts[0]
        return {"key": f"{self.key}-{part}", "kind": self.kind, "params": self.params, "part": part, "at": self.at}

    def note(self, answer: Json) -> None:
        declined = f"The user chose not to answer. {answer['text']}".strip()
        self.answers[self.open_parts.pop(0)] = answer["text"] if answer["allow"] else declined

    def note_terminal_input(self, text: str) -> None:
        """Close the parts of an asynchronous question that this input answers."""
        if text.startswith(f"<{_ASYNC_REPLY}>"):
            self.open_parts = [part for part in self.open_parts if json.dumps(self._part_id(part)) not in text]

    def async_reply(self) -> str:
        """In the form by which the terminal interface knows that it need ask no more."""
        replies = [
            {"questionItemId": self._part_id(part), "question": self.params["questions"][part]["title"], "answer": text}
            for part, text in self.answers.items()
        ]
        return f"<{_ASYNC_REPLY}>\n{json.dumps(replies, ensure_ascii=False)}\n</{_ASYNC_REPLY}>"

    def result(self, *, allow: bool, always: bool = False) -> Json:
        """The reply to a request."""
        if self.kind == INPUT:
            parts = self.params["questions"]
            return {"answers": {parts[part]["id"]: {"answers": [text]} for part, text in self.answers.items()}}
        if self.kind == ACCESS:
            granted = {name: value for name, value in self.params["permissions"].items() if allow and value}
            return {"permissions": granted, "scope": "session" if always else "turn"}
        if self.kind == TOOL:
            lasting = {"persist": "session"} if always else None
            return {"action": "accept", "content": {}, "_meta": lasting} if allow else {"action": "decline"}
        return {"decision": (lasting_decision(self.params) if always else "accept") if allow else "decline"}

    def _part_id(self, part: int) -> str:
        return json.dumps(["request_user_input_async", self.params["itemId"], part], separators=(",", ":"))


def can_be_asked(method: str, params: Json) -> bool:
    """An MCP server's yes or no can be. Its forms and logins need the terminal."""
    if method == TOOL:
        return params.get("mode") == "form" and not params["requestedSchema"].get("properties")
    return method in (COMMAND, PATCH, ACCESS, INPUT)


def lasting_decision(params: Json) -> str | Json:
    """What "allow always" does: what the dialog's "don't ask again" would."""
    for decision in params.get("availableDecisions") or []:
        if isinstance(decision, dict) and "acceptWithExecpolicyAmendment" in decision:
            return decision
    return "acceptForSession"
