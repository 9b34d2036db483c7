"""Putting Codex's questions into words. A permission shows everything that it would grant."""

import json
import shlex
from pathlib import Path

from loopkeeper_agent.harness.codex.bridge import questions as kinds
from loopkeeper_agent.harness.codex.bridge.own_work import script_of
from loopkeeper_agent.harness.codex.link import OpenQuestion
from loopkeeper_agent.harness.markdown import asks_to_run, code_block, code_span
from loopkeeper_agent.harness.reading import Asked
from loopkeeper_api.meta import Json
from loopkeeper_api.turns import QuestionKind

_VERBS = {"add": "create", "delete": "delete", "update": "edit"}
_SECRET = "The answer is a secret. Give it at the terminal, since an answer given here is stored and can be read."


def in_words(question: OpenQuestion, workspace: Path) -> Asked:
    params, kind, options = question.params, QuestionKind.PERMISSION, list[str]()
    match question.kind:
        case kinds.COMMAND:
            paragraphs = _command(params, workspace)
        case kinds.PATCH:
            paragraphs = _patch(params, workspace)
        case kinds.ACCESS:
            paragraphs = ["Asks for more access than its sandbox gives", _json(params["permissions"])]
        case kinds.TOOL:
            details = (params.get("_meta") or {}).get("tool_params")
            paragraphs = [f"Asks to use the MCP server {code_span(params['serverName'])}", params["message"]]
            paragraphs += [_json(details)] if details else []
        case kinds.PLAN:
            kind, paragraphs = QuestionKind.PLAN, ["Asks you to approve its plan", params["text"]]
        case _:
            kind, (paragraphs, options) = QuestionKind.CHOICE, _choice(params["questions"], question.part)
    if reason := params.get("reason"):  # last, so that the model's own words cannot push the facts out of sight
        paragraphs.append(f"Reason: {code_span(reason)}")
    return Asked(question.key, kind, "\n\n".join(filter(None, paragraphs)), question.at, tuple(options))


def _command(params: Json, workspace: Path) -> list[str]:
    script, paragraphs = script_of(params.get("command") or ""), []
    if network := params.get("networkApprovalContext"):
        paragraphs.append(f"Asks to reach {code_span(network['host'])} over {network['protocol']}")
    if params.get("kind") == "writeStdin":
        paragraphs += ["Asks to type into a command that is running", code_block(script)]
    elif script:
        paragraphs.append(asks_to_run(script))
    if params.get("cwd") and Path(params["cwd"]) != workspace:
        paragraphs.append(f"In {code_span(params['cwd'])}")
    if more := params.get("additionalPermissions"):
        paragraphs += ["With this access:", _json(more)]
    if isinstance(lasting := kinds.lasting_decision(params), dict):
        prefix = shlex.join(lasting["acceptWithExecpolicyAmendment"]["execpolicy_amendment"])
        paragraphs.append(f"Allowing it always covers every command that starts with {code_span(prefix)}.")
    return paragraphs


def _patch(params: Json, workspace: Path) -> list[str]:
    def name(path: str) -> str:
        return code_span(path.removeprefix(f"{workspace}/"))

    def action(change: Json) -> str:
        target = change["kind"].get("move_path")
        return f"{_VERBS[change['kind']['type']]} {name(change['path'])}" + (
            f" and move it to {name(target)}" if target else ""
        )

    changes, root = params["changes"], params.get("grantRoot")
    actions = list(map(action, changes))
    paragraphs = (
        [f"Asks to {actions[0]}"]
        if len(actions) == 1
        else ["Asks to change files", "\n".join(f"- {text}" for text in actions)]
    )
    if root:
        paragraphs.append(f"It also asks to write anywhere under {code_span(root)} for the rest of the session.")
    for change in changes:
        paragraphs += [name(change["path"])] if len(changes) > 1 else []
        paragraphs.append(code_block(change["diff"], "diff" if change["kind"]["type"] == "update" else ""))
    return paragraphs


def _choice(parts: list[Json], number: int) -> tuple[list[str], list[str]]:
    """The paragraphs and the options. A question that holds up the turn has descriptions, and the other kind none."""
    part = parts[number]
    options = [{"label": option} if isinstance(option, str) else option for option in part.get("options") or []]
    paragraphs = [
        (part.get("question") or part["title"]) + (f" ({number + 1} of {len(parts)})" if len(parts) > 1 else ""),
        "\n".join(f"- {option['label']}: {option['description']}" for option in options if option.get("description")),
        _SECRET if part.get("isSecret") else "",
    ]
    return paragraphs, [option["label"] for option in options]


def _json(value: object) -> str:
    return code_block(json.dumps(value, indent=1, ensure_ascii=False), "json")
