"""Turning values into words of tmux's command language."""

import re

_UNSAFE = re.compile(rb"[^A-Za-z0-9 _./=:,-]")


def quote(word: str) -> str:
    """One argument that tmux reads back as exactly this text."""
    if "\0" in word:
        raise ValueError("tmux cannot take a NUL character")
    return '"' + _UNSAFE.sub(lambda found: b"\\%03o" % found[0][0], word.encode()).decode() + '"'


def literal(text: str) -> str:
    """For the arguments that tmux also expands as formats."""
    return re.sub(r"#(?!#*\[)", "##", text)  # tmux takes any run of # before [ for a style, and leaves it


def command(*words: object) -> str:
    return " ".join(quote(str(word)) for word in words)
