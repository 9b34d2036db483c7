"""The oldest versions of the coding agents that their adapters work with."""

import re

MINIMUM = {"claude": "2.1.358", "codex": "0.177.3", "opencode": "1.19.5"}

_VERSION = re.compile(r"\b[0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,9}\b")


def names_version(printed: str) -> bool:
    return bool(_VERSION.search(printed))


def too_old(kind: str, printed: str) -> str | None:
    """What is wrong and the way out, given what `--version` printed. None also if that names no version."""
    found = _VERSION.search(printed)
    if kind not in MINIMUM or not found or _numbers(found[0]) >= _numbers(MINIMUM[kind]):
        return None
    return (
        f"{kind} is version {found[0]}, and loopkeeper needs {MINIMUM[kind]} or newer; "
        "update it in the session-host image, or in embedded mode on this machine"
    )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".")]
