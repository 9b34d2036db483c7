"""OpenCode's names for the tools, and the chat completions API that a team's own model server has."""

import json
from dataclasses import replace

from tests.support.fake_model_steps import Ask, Call, Delegate, Plan, Run, Say, Together, Write, new_id, texts
from tests.support.fake_model_wire import OPENAI


def is_opencode(body):
    return any(tool.get("name") == "bash" for tool in body.get("tools") or ())


def asks_for_summary(body):
    """It offers no tools when it compacts."""
    return "anchored summary" in json.dumps(body["messages"][-1])


def for_opencode(step):
    match step:
        case Together(steps):
            return replace(step, steps=list(map(for_opencode, steps)))
        case Run(command):
            return Call("bash", {"command": command, "description": "A step", "timeout": 3_600_000})
        case Write(path, content):
            return Call("write", {"filePath": path, "content": content})
        case Ask():
            return Call("question", {"questions": step.questions})
        case Delegate(prompt):
            return Call("task", {"description": "A task", "prompt": prompt, "subagent_type": "general"})
        case Plan():
            raise ValueError("OpenCode has no plans to approve")
    return step


class _Chat:
    error = OPENAI.error

    def is_turn(self, body):
        return bool(body.get("tools")) or asks_for_summary(body)

    def entries(self, body):
        for message in body["messages"]:
            if speaker := {"assistant": "model", "tool": "tool", "user": "user"}.get(message["role"]):
                yield speaker, "\n".join(texts(message.get("content")))

    def stream(self, body, step, usage):
        chunk = {"id": new_id("chat"), "type": "message", "model": body["model"]}
        step = for_opencode(step)
        parts = step.steps if isinstance(step, Together) else [step]
        for index, part in enumerate(parts):
            if isinstance(part, Say):
                delta = {"content": part.text}
            else:
                function = {"name": part.name, "arguments": json.dumps(part.arguments)}
                delta = {
                    "tool_calls": [{"index": index, "id": new_id("call"), "type": "function", "function": function}]
                }
            yield chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]}
        counts = {
            "prompt_tokens": usage.input + usage.cached,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
            "completion_tokens": usage.output,
        }
        end = {"index": 0, "delta": {}, "finish_reason": "stop" if isinstance(parts[-1], Say) else "tool_calls"}
        yield chunk | {"choices": [end], "usage": counts}


CHAT = _Chat()
