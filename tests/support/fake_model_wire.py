"""How OpenAI's responses API spells the fake model's answers."""

import json

from tests.support.fake_model_steps import (
    Ask,
    Call,
    Delegate,
    NoCredit,
    Plan,
    Run,
    Say,
    Together,
    TooLong,
    UsageLimit,
    Write,
    new_id,
    texts,
)


class _OpenAI:
    def is_turn(self, body):
        return not (body.get("text") or {}).get("format")

    def entries(self, body):
        for item in body["input"]:
            kind = item.get("type", "message")
            if kind.endswith("_output"):
                yield "tool", "\n".join(texts(item["output"]))
            elif kind.endswith("_call") or item.get("role") == "assistant":
                yield "model", "\n".join(texts(item.get("content")))
            elif kind == "agent_message":  # a subagent's task is in what the real API would have encrypted
                yield "user", "\n".join(part.get("text") or part["encrypted_content"] for part in item["content"])
            elif kind == "message":
                yield from (("user", text) for text in texts(item["content"]))

    def error(self, step):
        """The status, the headers and the body."""
        status, error = step.status, {"type": "invalid_request_error", "message": step.message}
        headers = {}
        match step:
            case UsageLimit():
                window = {"used-percent": "100", "window-minutes": "300", "reset-at": str(step.resets_at)}
                headers = {f"x-codex-primary-{name}": value for name, value in window.items()}
                error |= {"type": "usage_limit_reached", "resets_at": step.resets_at}
            case NoCredit():
                status, error = 429, error | {"type": "insufficient_quota", "code": "insufficient_quota"}
            case TooLong():
                error |= {"code": "context_length_exceeded"}
        return status, headers, {"error": error}

    def stream(self, body, step, usage):
        response = {"id": new_id("resp")}
        counts = {
            "input_tokens": usage.input + usage.cached,
            "input_tokens_details": {"cached_tokens": usage.cached},
            "output_tokens": usage.output,
            "total_tokens": usage.input + usage.cached + usage.output,
        }
        yield {"type": "response.created", "response": response}
        for part in step.steps if isinstance(step, Together) else [step]:
            yield {"type": "response.output_item.done", "item": self._item(body, part)}
        yield {"type": "response.completed", "response": response | {"usage": counts}}

    def _item(self, body, step):
        match step:
            case Say(text):
                content = [{"type": "output_text", "text": text}]
                return {"type": "message", "id": new_id("msg"), "role": "assistant", "content": content}
            case Run(command):
                arguments = {"cmd": command} | ({"yield_time_ms": 250} if step.background else {})
                policy = json.dumps(body).rpartition("<permissions instructions>")[2]  # it changes at a resume
                if "Approval policy is currently never" not in policy:
                    arguments |= {"sandbox_permissions": "require_escalated", "justification": "A step"}
                return self._call("exec_command", arguments)
            case Ask():
                questions = [question | {"id": f"way{n}"} for n, question in enumerate(step.questions)]
                return self._call("request_user_input", {"questions": questions})
            case Write(path, content):
                added = "".join(f"+{line}\n" for line in content.splitlines())
                patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch"
                return self._call("apply_patch", patch)
            case Plan(text):
                return self._item(body, Say(f"<proposed_plan>\n{text}\n</proposed_plan>"))
            case Delegate(prompt):
                arguments = {"task_name": new_id("task"), "message": prompt}
                return self._call("spawn_agent", arguments) | {"namespace": "collaboration"}
            case Call(name, arguments):
                return self._call(name, arguments)
        raise ValueError(f"not an answer: {step}")

    def _call(self, name, arguments):
        call = {"call_id": new_id("call"), "name": name}
        if isinstance(arguments, str):
            return call | {"type": "custom_tool_call", "input": arguments}
        return call | {"type": "function_call", "arguments": json.dumps(arguments)}


OPENAI = _OpenAI()
