"""The end of a program's output, fit to be shown to people."""

import re
from collections.abc import Iterable

from loopkeeper_agent.harness.text import clean
from loopkeeper_api.masking import masked

_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")


def last_lines(output: str, *, count: int, length: int, secrets: Iterable[str] = ()) -> str:
    """Secrets are masked before anything is cut, or half of one could stay."""
    text = masked(clean(_ESCAPE.sub("", output)), [line for secret in secrets for line in secret.splitlines()])
    end = "\n".join([line.rstrip() for line in text.splitlines() if line.strip()][-count:])
    return end if len(end) <= length else f"…{end[1 - length :]}"
