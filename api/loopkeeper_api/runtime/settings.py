"""What a program learns from its environment."""

import os
from pathlib import Path


def setting(name: str) -> str | None:
    return os.environ.get(f"LOOPKEEPER_{name}") or None


def required(name: str) -> str:
    if value := setting(name):
        return value
    raise SystemExit(f"LOOPKEEPER_{name} is not set; the chart and `loopkeeper local up` both set it")


def address(name: str) -> tuple[str, int] | None:
    """A HOST:PORT setting."""
    if not (value := setting(name)):
        return None
    host, _, port = value.rpartition(":")
    return host, int(port)


def on_both_families(host: str) -> str | None:
    """The host for an asyncio server. 0.0.0.0 stands for every address, since a pod may have only an IPv6 one."""
    return None if host == "0.0.0.0" else host


def secret(name: str) -> str | None:
    """From the variable, or from the file that NAME_FILE points to. Read at each call, so it can rotate."""
    value = setting(name)
    if not value and (file := setting(f"{name}_FILE")) and Path(file).exists():
        value = Path(file).read_text(encoding="utf-8-sig")
    return (value or "").strip() or None
