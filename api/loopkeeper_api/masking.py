"""Hiding credentials in text that people or models will read."""

import re
from collections.abc import Iterable

MASK = "***"
_SHORTEST_SECRET = 8  # a shorter value would also match ordinary words

_TOKEN = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----"  # and then only lines of base64, or this could hide any text
    r"(?:(?:\s|\\n){1,20}[A-Za-z0-9+/=]{16,})*"
    r"(?:(?:\s|\\n){1,20}(?:[A-Za-z0-9+/=]+(?:\s|\\n){1,20})?-----END [A-Z ]{0,30}KEY-----)?"
    r"|(?<![A-Za-z0-9])(?:gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|sk-[\w-]{20,}|glpat-[\w-]{20,}"
    r"|xox[abeprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|npm_[A-Za-z0-9]{30,}|pypi-[\w-]{50,}"
    r"|eyJ[\w-]{8,2000}\.eyJ[\w-]{8,8000}\.[\w-]{8,})",
    re.ASCII,
)
_AFTER_LABEL = re.compile(
    r"(\bauthorization: *(?:bearer|basic|token) +)[\w.~+/=-]{8,}|(://[^\s/:@]{0,200}:)[^\s/@]{1,500}(?=@)",
    re.ASCII | re.IGNORECASE,
)


def masked(text: str, secrets: Iterable[str] = ()) -> str:
    """With these values, and whatever has the shape of a token, replaced by stars."""
    for secret in sorted({value.strip() for value in secrets}, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    return _AFTER_LABEL.sub(lambda found: (found[1] or found[2]) + MASK, _TOKEN.sub(MASK, text))
