"""Showing a command or a file in a question, so that a person sees exactly what they would allow."""

import re
import unicodedata

_INLINE_LENGTH = 120


def code_block(text: str, language: str = "") -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}{language}\n{_visible(text).removesuffix(chr(10))}\n{fence}"


def code_span(text: str) -> str:
    """On one line, whatever the text holds."""
    ticks = "`" * (_longest_backticks(text) + 1)
    space = " " if "`" in text else ""
    return ticks + space + _visible(text).replace("\n", "\\n") + space + ticks


def asks_to_run(command: str) -> str:
    """A first line that can stand alone, and the whole command."""
    if "\n" not in command and len(command) <= _INLINE_LENGTH:
        return f"Asks to run {code_span(command)}"
    start = command.strip().partition("\n")[0][:_INLINE_LENGTH]
    return f"Asks to run a command that starts with {code_span(start)}\n\n{code_block(command, 'sh')}"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)


def _visible(text: str) -> str:
    """A carriage return or a change of direction could hide part of a command."""

    def spelled(found: re.Match[str]) -> str:
        hidden = unicodedata.category(found[0]) in ("Cc", "Cf", "Cs", "Zl", "Zp")
        return ascii(found[0])[1:-1] if hidden else found[0]

    return re.sub(r"[^\n\t -~]", spelled, text)
