"""What people write that has a meaning here: `/loop` commands and closing keywords."""

import re
from dataclasses import dataclass, replace

from loopkeeper_api import workitem
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.intake.journal import Act

MARKER = "<!-- the-loop:agent-comment -->"
KEY_PREFIX = "<!-- loopkeeper:"  # begins the hidden key that each of the operator's comments has

COMMANDS = {act.value: act for act in (Act.START, Act.STOP, Act.PAUSE, Act.RESUME)}
ALL_COMMANDS = (*COMMANDS, "allow", "deny", "answer", "interrupt", "fresh", "budget", "status", "help")

_COMMAND = re.compile(r"[\s\ufeff]*/loop(?:[^\S\r\n]+(\S+?)[.,:;!]*)?(\s.*)?", re.IGNORECASE | re.DOTALL)
# What a reply quotes, with the line that a mail program puts before it.
_QUOTED = re.compile(r"^(?:On .{1,300} wrote:\s*\n)? {0,3}>.*$", re.MULTILINE)
# A forge reads no keyword in these, and pull request templates often give an example in one.
_NOT_PROSE = re.compile(r"<!--.*?(?:-->|\Z)|```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_CLOSING = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?::[ \t]*|[ \t]+)"
    r"(?:(?:#|GH-)([0-9]+)|([\w.-]{1,100}/[\w.-]{1,100}#[0-9]+|https?://[^\s/]+/[^\s/]+/[^\s/]+/issues/[0-9]+))\b",
    re.IGNORECASE,
)
_MOST_CLOSED = 20
_LONGEST_WORD = 30


@dataclass(frozen=True)
class Command:
    word: str  # after /loop, in lower case
    line: str  # the rest of that line
    below: str

    @property
    def act(self) -> Act | None:
        return COMMANDS.get(self.word)

    @property
    def rest(self) -> str:
        return f"{self.line}\n{self.below}".strip()


def command(body: str) -> Command | None:
    """A command counts only at the very start of a comment."""
    if not (found := _COMMAND.fullmatch(body)):
        return None
    line, _, below = (found[2] or "").partition("\n")
    return Command((found[1] or "")[:_LONGEST_WORD].lower(), line.strip(), below)


def own_words(text: str) -> str:
    return _QUOTED.sub("", text).strip()


def closed_by(pull: WorkItem, body: str) -> list[WorkItem]:
    """The issues that a pull request's description says it closes, in the order in which it names them."""
    items: list[WorkItem] = []
    for number, ref in _CLOSING.findall(_NOT_PROSE.sub("\n", body))[:_MOST_CLOSED]:
        if "://" not in ref:
            ref = f"{':'.join(pull.server)}/{ref or f'{pull.owner}/{pull.repo}#{number}'}"
        try:
            item = replace(workitem.parse(ref), provider=pull.provider)
        except ValueError:
            continue
        if item != pull and item not in items and item.server == pull.server:
            items.append(item)
    return items
