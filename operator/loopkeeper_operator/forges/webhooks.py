"""What reading a webhook's payload needs on either forge."""

from typing import TypeVar

T = TypeVar("T")


class NotRouted(Exception):
    """Says why a well-formed payload holds no event."""


def required(value: T | None, name: str) -> T:
    if value is None:
        raise ValueError(f"it has no {name}")
    return value
