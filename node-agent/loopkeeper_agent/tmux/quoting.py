"""Turning values into words of tmux's command language."""

import re

_SAFE = re.compile(r"[A-Za-z0-9 _./=:,-]")
_ESCAPES = [chr(byte) if _SAFE.match(chr(byte)) else f"\\{byte:03o}" for byte in range(256)]


def quote(word: str) -> str:
    """One argument that tmux reads back as exactly this text."""
    if "\0" in word:
        raise ValueError("tmux cannot take a NUL character")
    return f'"{word.encode().decode("latin-1").translate(_ESCAPES)}"'


def literal(text: str) -> str:
    """For the arguments that tmux also expands as formats."""
    return re.sub(r"#(?!#*\[)", "##", text)  # tmux takes any run of # before [ for a style, and leaves it


def command(*words: object) -> str:
    return " ".join(quote(str(word)) for word in words)
