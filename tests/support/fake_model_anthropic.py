"""How Anthropic's messages API spells the fake model's answers."""

import json
import re
import time

from tests.support.fake_model_opencode import asks_for_summary, for_opencode, is_opencode
from tests.support.fake_model_steps import (
    Ask,
    Call,
    Delegate,
    Plan,
    Run,
    Say,
    Together,
    UsageLimit,
    Write,
    new_id,
    texts,
)

_ERRORS = {401: "authentication_error", 429: "rate_limit_error", 500: "api_error"}


class _Anthropic:
    def is_turn(self, body):
        return bool(body.get("tools")) or asks_for_summary(body)

    def entries(self, body):
        for message in body["messages"]:
            content = message["content"]
            if message["role"] == "assistant":
                yield "model", "\n".join(texts(content))
                continue
            for block in [{"text": content}] if isinstance(content, str) else content:
                if block.get("type") == "tool_result":
                    yield "tool", "\n".join(texts(block.get("content")))
                elif "text" in block:
                    yield "user", block["text"]

    def error(self, step):
        """The status, the headers and the body."""
        error = {"type": _ERRORS.get(step.status, "invalid_request_error"), "message": step.message}
        headers = {}
        if isinstance(step, UsageLimit):
            headers = {
                "retry-after": max(step.resets_at - int(time.time()), 1),
                "anthropic-ratelimit-unified-status": "rejected",
                "anthropic-ratelimit-unified-representative-claim": "five_hour",
                "anthropic-ratelimit-unified-reset": step.resets_at,
            }
        return step.status, headers, {"type": "error", "error": error}

    def stream(self, body, step, usage):
        if is_opencode(body):
            step = for_opencode(step)
        if isinstance(step, Plan):  # Claude Code shows what is in the file that it has named
            file = re.findall(r"/[^\s\"]*/plans/[\w-]+\.md", json.dumps(body["messages"]))[-1]
            step = Together([Write(file, step.text), Call("ExitPlanMode", {})])
        parts = step.steps if isinstance(step, Together) else [step]
        read = {"input_tokens": usage.input, "cache_read_input_tokens": usage.cached}
        message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": body["model"]}
        begun = {"content": [], "stop_reason": None, "usage": read | {"output_tokens": 1}}
        yield {"type": "message_start", "message": message | begun}
        for index, (block, delta) in enumerate(map(self._block, parts)):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        stop = {"stop_reason": "end_turn" if isinstance(parts[-1], Say) else "tool_use", "stop_sequence": None}
        yield {"type": "message_delta", "delta": stop, "usage": read | {"output_tokens": usage.output}}
        yield {"type": "message_stop"}

    def _block(self, step):
        match step:
            case Say(text):
                return {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
            case Run(command, background):
                return self._call("Bash", {"command": command, "run_in_background": background})
            case Write(path, content):
                return self._call("Write", {"file_path": path, "content": content})
            case Ask():
                questions = [question | {"multiSelect": False} for question in step.questions]
                return self._call("AskUserQuestion", {"questions": questions})
            case Delegate(prompt):
                return self._call("Agent", {"description": "A task", "prompt": prompt, "run_in_background": False})
            case Call(name, arguments):
                return self._call(name, arguments)
        raise ValueError(f"not an answer: {step}")

    def _call(self, name, arguments):
        block = {"type": "tool_use", "id": new_id("toolu"), "name": name, "input": {}}
        return block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}


ANTHROPIC = _Anthropic()
