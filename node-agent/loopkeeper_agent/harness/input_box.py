"""Finding the input box on the screen. Claude Code and Codex both draw it between two rules."""

import re
from dataclasses import dataclass

_ESCAPE = re.compile(r"\x1b\[[0-9;:]*m|\x1b\][^\x1b]*\x1b\\")
_DIM = re.compile(r"\x1b\[(?:\d;)*2m")
_PROMPTS = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}»!"
_CHOICE = re.compile(r"\benter\b.*\b(?:confirm|continue|select|submit)", re.IGNORECASE)
_TEXT_COLUMN = 2


@dataclass(frozen=True)
class InputBox:
    draft: str  # what a person has typed; in shell mode it starts with `!`
    header: str  # the last row with text above the box
    footer: str


def input_box(styled: list[str], cursor: tuple[int, int]) -> InputBox | None:
    """None unless typing would go there: not under a dialog, a menu, a search or a pager."""
    rows = [_ESCAPE.sub("", row).rstrip() for row in styled]
    rules = [number for number, row in enumerate(rows) if row.startswith("─")]
    above, below = [n for n in rules if n < cursor[1]], [n for n in rules if n > cursor[1]]
    if not above or not below:
        return None
    first, end = above[-1] + 1, below[0]
    if not rows[first].startswith(tuple(_PROMPTS)):
        return None
    draft = "\n".join(row[_TEXT_COLUMN:] for row in rows[first:end])
    if cursor == (_TEXT_COLUMN, first) and _DIM.search(styled[first]):
        draft = ""  # a placeholder
    header = next(filter(None, reversed(rows[: first - 1])), "")
    return InputBox(("!" if rows[first][0] == "!" else "") + draft, header, "\n".join(rows[end + 1 :]))


def offers_choice(styled: list[str]) -> bool:
    """Whether the screen ends in the key hints of a dialog."""
    rows = [text for row in styled if (text := _ESCAPE.sub("", row).strip())]
    return bool(rows and _CHOICE.search(rows[-1]))
