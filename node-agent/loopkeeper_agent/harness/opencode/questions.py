"""Putting OpenCode's questions into words. A permission shows everything that it would grant."""

import json
from pathlib import Path

from loopkeeper_agent.harness.markdown import asks_to_run, code_block, code_span
from loopkeeper_agent.harness.reading import Asked
from loopkeeper_api.meta import Json, Model
from loopkeeper_api.turns import QuestionKind


class OpenQuestion(Model):
    key: str
    at: float
    request: Json  # as OpenCode announced it
    part: int = 0  # of several questions in one request
    directory: str | None = None  # where a command would run, if it says


def in_words(question: OpenQuestion, workspace: Path) -> Asked:
    request, options = question.request, list[str]()
    if parts := request.get("questions"):
        kind, part = QuestionKind.CHOICE, parts[question.part]
        options = [option["label"] for option in part["options"]]
        paragraphs = [
            part["question"] + (f" ({question.part + 1} of {len(parts)})" if len(parts) > 1 else ""),
            "\n".join(
                f"- {each['label']}: {each['description']}" for each in part["options"] if each.get("description")
            ),
            "You can choose several, like `1, 2`." if part.get("multiple") else "",
        ]
    else:
        kind, rules = QuestionKind.PERMISSION, ", ".join(map(code_span, request.get("always") or ()))
        paragraphs = [
            *_deed(request, workspace),
            f"It would run in {code_span(question.directory)}." if question.directory else "",
            f"`allow always` lets this session use {code_span(request['permission'])} on {rules}." if rules else "",
        ]
    return Asked(question.key, kind, "\n\n".join(filter(None, paragraphs)), question.at, tuple(options))


def _deed(request: Json, workspace: Path) -> list[str]:
    details, targets = request.get("metadata") or {}, ", ".join(map(code_span, request["patterns"]))
    match request["permission"], details:
        case "bash", {"command": str(command)}:
            return [asks_to_run(command)]
        case "edit", {"diff": str(diff)}:
            return [f"Asks to edit {targets}", code_block(diff.replace(f"{workspace}/", ""), "diff")]
        case "webfetch", _:
            return [f"Asks to fetch {targets}"]
        case "external_directory", _:
            first = f"Asks to work outside its workspace, in {targets}"
        case tool, _:
            first = f"Asks to use {code_span(tool)} on {targets}"
    return [first, code_block(json.dumps(details, indent=1, ensure_ascii=False), "json") if details else ""]
