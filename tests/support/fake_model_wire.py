"""The fake model's answers, and how Anthropic's messages API and OpenAI's responses API spell them."""

import json
import uuid
from dataclasses import dataclass


@dataclass
class Say:
    text: str


@dataclass
class Run:
    """A shell command. One that writes raises a permission dialog, unless those are turned off."""

    command: str
    background: bool = False  # the turn goes on without waiting for it


@dataclass
class Ask:
    """A question to the person at the terminal."""

    question: str


@dataclass
class Refuse:
    """An API error."""

    status: int = 400
    message: str = "the model refuses"


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def _texts(content):
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in content or [] if "text" in block]


def _question(step):
    options = [{"label": label, "description": f"Take {label}"} for label in ("Left", "Right")]
    return {"question": step.question, "header": "Way", "options": options}


class _Anthropic:
    def is_turn(self, body):
        return bool(body.get("tools"))

    def entries(self, body):
        for message in body["messages"]:
            content = message["content"]
            if message["role"] == "assistant":
                yield "model", "\n".join(_texts(content))
                continue
            for block in [{"text": content}] if isinstance(content, str) else content:
                if block.get("type") == "tool_result":
                    yield "tool", "\n".join(_texts(block.get("content")))
                elif "text" in block:
                    yield "user", block["text"]

    def stream(self, body, step):
        match step:
            case Say(text):
                block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
            case Run(command):
                block, delta = self._call("Bash", {"command": command, "run_in_background": step.background})
            case Ask():
                questions = [_question(step) | {"multiSelect": False}]
                block, delta = self._call("AskUserQuestion", {"questions": questions})
        usage = {"input_tokens": 10, "output_tokens": 1}
        message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": body["model"]}
        stop = {"stop_reason": "end_turn" if isinstance(step, Say) else "tool_use", "stop_sequence": None}
        return [
            {"type": "message_start", "message": message | {"content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]

    def _call(self, name, arguments):
        block = {"type": "tool_use", "id": _new_id("toolu"), "name": name, "input": {}}
        return block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}


class _OpenAI:
    def is_turn(self, body):
        return not (body.get("text") or {}).get("format")

    def entries(self, body):
        for item in body["input"]:
            kind = item.get("type", "message")
            if kind.endswith("_output"):
                yield "tool", "\n".join(_texts(item["output"]))
            elif kind.endswith("_call") or item.get("role") == "assistant":
                yield "model", "\n".join(_texts(item.get("content")))
            elif kind == "message":
                yield from (("user", text) for text in _texts(item["content"]))

    def stream(self, body, step):
        match step:
            case Say(text):
                content = [{"type": "output_text", "text": text}]
                item = {"type": "message", "id": _new_id("msg"), "role": "assistant", "content": content}
            case Run(command):
                arguments = {"cmd": command} | ({"yield_time_ms": 250} if step.background else {})
                if "Approval policy is currently never" not in json.dumps(body):
                    arguments |= {"sandbox_permissions": "require_escalated", "justification": "A step"}
                item = self._call("exec_command", arguments)
            case Ask():
                item = self._call("request_user_input", {"questions": [_question(step) | {"id": "way"}]})
        response = {"id": _new_id("resp")}
        usage = {"input_tokens": 10, "output_tokens": 1, "total_tokens": 11}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response | {"usage": usage}},
        ]

    def _call(self, name, arguments):
        call = {"type": "function_call", "call_id": _new_id("call"), "name": name}
        return call | {"arguments": json.dumps(arguments)}


ANTHROPIC, OPENAI = _Anthropic(), _OpenAI()
