"""What people write that has a meaning here: `/loop` commands and closing keywords."""

import re
from dataclasses import dataclass

from loopkeeper_api import workitem
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.github.journal import Act

COMMANDS = {act.value: act for act in (Act.START, Act.STOP, Act.PAUSE, Act.RESUME)}

_COMMAND = re.compile(r"[\s\ufeff]*/loop(?:[^\S\r\n]+(\S+?)[.,:;!]*)?(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
# GitHub reads no keyword in these, and pull request templates often give an example in one.
_NOT_PROSE = re.compile(r"<!--.*?(?:-->|\Z)|```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_CLOSING = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?::[ \t]*|[ \t]+)"
    r"(?:(?:#|GH-)([0-9]+)|([\w.-]{1,100}/[\w.-]{1,100}#[0-9]+|https?://[^\s/]+/[^\s/]+/[^\s/]+/issues/[0-9]+))\b",
    re.IGNORECASE,
)
_MOST_CLOSED = 20


@dataclass(frozen=True)
class Command:
    act: Act | None  # None if the word after /loop is not one of COMMANDS
    rest: str


def command(body: str) -> Command | None:
    """A command counts only at the very start of a comment."""
    if not (found := _COMMAND.fullmatch(body)):
        return None
    return Command(COMMANDS.get((found[1] or "").lower()), (found[2] or "").strip())


def closed_by(pull: WorkItem, body: str) -> list[WorkItem]:
    """The issues that a pull request's description says it closes, in the order in which it names them."""
    items: list[WorkItem] = []
    for number, ref in _CLOSING.findall(_NOT_PROSE.sub("\n", body))[:_MOST_CLOSED]:
        if "://" not in ref:
            ref = f"github:{pull.github_host}/{ref or f'{pull.owner}/{pull.repo}#{number}'}"
        try:
            item = workitem.parse(ref)
        except ValueError:
            continue
        if item != pull and item not in items and item.github_host == pull.github_host:
            items.append(item)
    return items
