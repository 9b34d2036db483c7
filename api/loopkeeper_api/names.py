"""Every name that is derived from a work item. Stored data depends on these: they never change."""

import hashlib
import re
from functools import lru_cache
from typing import NewType

from loopkeeper_api.workitem import WorkItem

TmuxName = NewType("TmuxName", str)

TMUX_NAME_PATTERN = r"^loop-[A-Za-z0-9_-]+$"


def digest(text: str, length: int = 8) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def as_tmux_name(name: str) -> TmuxName:
    """The name as tmux itself would spell it."""
    return TmuxName(name.replace(".", "_").replace(":", "_"))


def tmux_name(item: WorkItem, *, hashed: bool = False) -> TmuxName:
    """The item's session name; `hashed` is for an item whose plain name belongs to another."""
    suffix = [digest(item.key, 6)] if hashed else []
    return as_tmux_name("-".join(["loop", item.provider, *item.path, *suffix]))


@lru_cache(maxsize=1024)
def resource_name(item: WorkItem) -> str:
    """The name of a generated WorkItemSession: readable, unique, and a valid DNS label."""
    *front, last = item.path
    tail = _slug(last)[:24].strip("-")
    head = _slug("-".join(front[-2:] or [item.provider]))[: 53 - len(tail)].strip("-")
    return "-".join(filter(None, [head, tail, digest(item.key)]))


@lru_cache(maxsize=1024)
def directory_name(item: WorkItem) -> str:
    """The name of the item's directory under `sessions/`. It also tags the item's tmux session."""
    return resource_name(item)[:-8] + digest(item.key, 16)


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())
