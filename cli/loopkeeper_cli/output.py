"""What reaches the user's terminal. Text from a cluster, a file or a session is only ever shown, never obeyed."""

import json
import os
import re
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import StrEnum

# Control characters, those that reorder or break a line, and bytes that were not UTF-8.
_ACTS = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"red": 31, "green": 32, "yellow": 33, "grey": 90}


class Format(StrEnum):
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"
    NAME = "name"


def visible(text: str) -> str:
    """One line, with whatever would act on a terminal spelled out, like \\x1b."""
    return _ACTS.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str, colour: str | None = None) -> None:
    print(painted(visible(text), colour), flush=True)


def note(text: str) -> None:
    print(visible(text), file=sys.stderr, flush=True)


def painted(text: str, colour: str | None) -> str:
    if colour and sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m"
    return text


def dump(document: object, output: Format | None) -> bool:
    """Print it if JSON or YAML was asked for, and say whether it was."""
    if output is Format.JSON:
        print(json.dumps(document, indent=2), flush=True)
    elif output is Format.YAML:
        import yaml

        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        print(yaml.dump(document, Dumper=dumper, sort_keys=False, explicit_start=True), end="", flush=True)
    return output in (Format.JSON, Format.YAML)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned as kubectl does it: one line a row, never wrapped, so that grep and awk work."""
    cells = [[visible(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    padded = ((cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)) for row in cells)
    return ["   ".join(row).rstrip() for row in padded]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return int(wcswidth(text))


def dollars(amount: float) -> str:
    return f"${amount:,.2f}"


def age(since: datetime) -> str:
    seconds = max(0, int((datetime.now(UTC) - since).total_seconds()))
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"
