"""Putting Claude Code's permission requests into words, and people's answers into its decisions."""

import json
import os
import re
from pathlib import Path

from loopkeeper_agent.harness.markdown import asks_to_run, code_block, code_span
from loopkeeper_api.answers import Answer
from loopkeeper_api.meta import Json
from loopkeeper_api.turns import QuestionKind

_CHOICE, _PLAN = "AskUserQuestion", "ExitPlanMode"
_EDITORS = ("Write", "Edit")
# These change nothing about what a command may do.
_HARMLESS = ("command", "description", "timeout", "run_in_background")


class Request:
    """The input of a PermissionRequest hook."""

    def __init__(self, event: Json, workspace: Path) -> None:
        self._tool: str = event["tool_name"]
        self._input: Json = event["tool_input"]
        self._suggestions: list[Json] = event.get("permission_suggestions") or []
        self._from_subagent = bool(event.get("agent_id"))
        self._cwd, self._workspace = Path(event["cwd"]), workspace
        self.parts = len(self._input["questions"]) if self._tool == _CHOICE else 1  # asked one after another

    def wording(self, part: int) -> tuple[QuestionKind, str, tuple[str, ...]]:
        """The kind, the text and the options."""
        if self._tool == _CHOICE:
            question = self._input["questions"][part]
            options = question.get("options") or []
            text = question["question"] + (f" ({part + 1} of {self.parts})" if self.parts > 1 else "")
            notes = "\n".join(f"- {o['label']}: {o['description']}" for o in options if o.get("description"))
            several = "You can choose several, like `1, 2`." if question.get("multiSelect") else ""
            return QuestionKind.CHOICE, _paragraphs(text, notes, several), tuple(o["label"] for o in options)
        if self._tool == _PLAN:
            return QuestionKind.PLAN, _paragraphs("Asks you to approve its plan", self._input.get("plan", "")), ()
        rules = ", ".join(code_span(_spelled(rule)) for rule in self._rules())
        notes = "A subagent asks this. " if self._from_subagent else ""
        notes += f"`allow always` adds {rules} to what this session may do without asking." if rules else ""
        return QuestionKind.PERMISSION, _paragraphs(*self._deed(), notes.strip()), ()

    def decision(self, answer: Answer, chosen: list[str]) -> Json:
        """`chosen` holds the answers to the parts before this one."""
        if not answer.allow:
            earlier = "".join(f' To "{question}" they answered: {text}' for question, text in self._pairs(chosen))
            reason = f" Their reason: {answer.text}" if answer.text else ""
            return {"behavior": "deny", "message": f"The user said no.{reason}{earlier}"}
        if self._tool == _CHOICE:
            answers = dict(self._pairs([*chosen, answer.text]))
            return {"behavior": "allow", "updatedInput": self._input | {"answers": answers}}
        if self._tool == _PLAN:
            return {"behavior": "allow", "updatedInput": {}}  # without any input it would ask again
        if not (answer.always and (rules := self._rules())):
            return {"behavior": "allow"}
        # The session's own settings outlast a restart, and are not in the workspace, where they could be committed.
        update = {"type": "addRules", "rules": rules, "behavior": "allow", "destination": "userSettings"}
        return {"behavior": "allow", "updatedPermissions": [update]}

    def _pairs(self, chosen: list[str]) -> list[tuple[str, str]]:
        return [(self._input["questions"][part]["question"], text) for part, text in enumerate(chosen)]

    def _deed(self) -> list[str]:
        match self._tool, self._input:
            case "Bash", {"command": str(command)}:
                where = "" if self._cwd == self._workspace else f"It would run in {self._shown(str(self._cwd))}."
                more = {key: value for key, value in self._input.items() if value and key not in _HARMLESS}
                return [asks_to_run(command), where, _json(more) if more else ""]
            case "Write", {"file_path": str(path), "content": str(content)}:
                return [f"Asks to write {self._shown(path)}", code_block(content)]
            case "Edit", {"file_path": str(path), "old_string": str(old), "new_string": str(new)}:
                lines = [sign + line for sign, text in (("-", old), ("+", new)) for line in text.split("\n")]
                everywhere = "The change is made wherever that text occurs." if self._input.get("replace_all") else ""
                return [f"Asks to edit {self._shown(path)}", code_block("\n".join(lines), "diff"), everywhere]
            case "Read", {"file_path": str(path)}:
                return [f"Asks to read {self._shown(path)}"]
            case "WebFetch", {"url": str(url)}:
                return [f"Asks to fetch {code_span(url)}"]
        return [f"Asks to use the tool {code_span(self._tool)}", _json(self._input)]

    def _rules(self) -> list[Json]:
        """What `allow always` adds. Of the program's suggestions it takes no mode and no directory."""
        suggested = [update for update in self._suggestions if update.get("behavior") == "allow"]
        if rules := [rule for update in suggested for rule in update.get("rules", [])]:
            return rules
        match self._tool, self._input:
            case "Bash", {"command": str(command)} if "*" not in command:  # in a rule it would match anything
                return [{"toolName": "Bash", "ruleContent": command}]
            case tool, {"file_path": str(path)} if tool in _EDITORS:
                inside = (file := self._absolute(path)).is_relative_to(self._workspace)
                literal = re.sub(r"[][*?\\]", r"\\\g<0>", str(self._workspace if inside else file))
                return [{"toolName": "Edit", "ruleContent": f"/{literal}/**" if inside else f"/{literal}"}]
        return []

    def _absolute(self, path: str) -> Path:
        return Path(os.path.normpath(self._cwd / path))

    def _shown(self, path: str) -> str:
        file = self._absolute(path)
        return code_span(str(file.relative_to(self._workspace) if file.is_relative_to(self._workspace) else file))


def _spelled(rule: Json) -> str:
    return f"{rule['toolName']}({rule['ruleContent']})" if rule.get("ruleContent") else str(rule["toolName"])


def _json(value: Json) -> str:
    return code_block(json.dumps(value, indent=2, ensure_ascii=False), "json")


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
