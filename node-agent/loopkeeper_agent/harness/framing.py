"""Wrapping a message so that a coding agent reads it as text and its transcript names it.

The first line keeps a leading `!`, `/` or `exit` from acting, and the last line a trailing `\\` or `:name`.
"""

import re

from loopkeeper_agent.harness.base import Outgoing

_HEADER = re.compile(r"\[loopkeeper message ([a-z0-9]{16})\]")


def header(message: Outgoing) -> str:
    return f"[loopkeeper message {message.id}]"


def framed(message: Outgoing, note: str = "") -> str:
    first = f"{header(message)} {note}".rstrip()
    return f"{first}\n\n{message.text}\n\n[end of message {message.id}]"


def message_id(text: str) -> str | None:
    """The message that this input is. Only the first header counts: any other is part of its text."""
    found = _HEADER.search(text)
    return found[1] if found else None
