"""Durations and sizes as people write them in the config."""

import math
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

NEVER = math.inf

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_TERM = r"([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d) ?"
_BYTES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
_SIZE = r"([0-9]+(?:\.[0-9]+)?) ?(|k|M|G|Ki|Mi|Gi)B?"


def parse_duration(value: object) -> float:
    """Seconds; `never` is infinity."""
    text = str(value).strip()
    if text.lower() == "never":
        return NEVER
    if not re.fullmatch(f"(?:{_TERM})+", text):
        raise ValueError(f"{text!r} is not a duration; write one with its unit, like 90s, 30m, 1h30m or 7d, or never")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_TERM, text))


def format_duration(seconds: float) -> str:
    if seconds == NEVER:
        return "never"
    left, text = round(seconds * 1000), ""
    for unit, size in reversed(_SECONDS.items()):
        count, left = divmod(left, round(size * 1000))
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def parse_size(value: object) -> int:
    if not (found := re.fullmatch(_SIZE, str(value).strip())):
        raise ValueError(f"{value!r} is not a size; write one like 500Ki, 100Mi or 1Gi")
    return int(float(found[1]) * _BYTES[found[2]])


def written(default: str, **limits: Any) -> Any:
    """A field whose default is spelled as in the config, which is how the schema and the reference show it."""
    return Field(default, **limits)


def _not_too_short(seconds: float) -> float:
    if seconds < 0.1:
        raise ValueError("must be at least 100ms")
    return seconds


Duration = Annotated[
    float,
    BeforeValidator(parse_duration),
    WithJsonSchema({"type": "string", "pattern": f"^([Nn]ever|NEVER|({_TERM})+)$", "title": "duration"}),
]
Interval = Annotated[Duration, AfterValidator(_not_too_short)]  # of something that repeats
Size = Annotated[
    int,
    BeforeValidator(parse_size),
    WithJsonSchema({"type": ["string", "integer"], "pattern": f"^{_SIZE}$", "title": "size"}),
]
