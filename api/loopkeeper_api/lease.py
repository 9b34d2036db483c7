"""An agent's Lease: its heartbeat, and what it holds."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self
from weakref import WeakValueDictionary

from pydantic import TypeAdapter, ValidationError, model_validator

from loopkeeper_api import labels
from loopkeeper_api.meta import Model, Resource
from loopkeeper_api.names import TmuxName

AGENT_SELECTOR = f"{labels.COMPONENT}=node-agent"

# Kubernetes refuses a Lease whose annotations pass 256 KiB, and its node would then look silent.
_MAX_HOLDINGS = 240_000
_MAX_ACTIVE = 180_000


def lease_name(node: str) -> str:
    return f"loopkeeper-{node}"


def short_id(directory: str) -> str:
    """How a Lease names a session directory: by the end of its hash."""
    return directory[-10:]


class Active(NamedTuple):
    """A work item that has a tmux session on a node."""

    resource: str
    tmux_session: TmuxName


_ACTIVE = TypeAdapter(dict[str, Active], config={"defer_build": True})


class _Held(dict[str, Active]):
    """A plain dict cannot be referred to weakly."""


# By their text, and for as long as a Lease has them: most renewals change neither.
_HELD: WeakValueDictionary[str, _Held] = WeakValueDictionary()
_STORED: WeakValueDictionary[str, frozenset[str]] = WeakValueDictionary()


def holdings(active: Mapping[str, Active], stored: Sequence[str]) -> dict[str, str]:
    """The annotations that say what a node holds, given by directory name. What does not fit is cut from the end."""
    listed, size = {}, 0
    for directory, entry in active.items():
        size += len(json.dumps({short_id(directory): entry}, separators=(",", ":")))
        if size > _MAX_ACTIVE:
            break
        listed[short_id(directory)] = entry
    text = json.dumps(listed, separators=(",", ":"), sort_keys=True)
    ids = [short_id(directory) for directory in stored[: (_MAX_HOLDINGS - len(text)) // 11]]
    return {labels.ACTIVE: text, labels.STORED: " ".join(ids)}


class LeaseSpec(Model):
    holder_identity: str = ""  # the agent's pod
    renew_time: datetime | None = None


class AgentLease(Resource):
    spec: LeaseSpec = LeaseSpec()

    @model_validator(mode="after")
    def _holdings_parse(self) -> Self:
        try:
            _ = self.active
        except ValidationError:
            raise ValueError(f"the annotation {labels.ACTIVE} is not as an agent writes it") from None
        return self

    @property
    def node(self) -> str:
        return self.metadata.annotations.get(labels.NODE, "")

    @property
    def ready(self) -> bool:
        """Whether the agent can reach its session host."""
        return self.metadata.annotations.get(labels.READY) == "true"

    @property
    def local_dir(self) -> str | None:
        """The state directory, in embedded mode."""
        return self.metadata.annotations.get(labels.LOCAL_DIR)

    @cached_property
    def active(self) -> dict[str, Active]:
        """By `short_id`."""
        text = self.metadata.annotations.get(labels.ACTIVE, "{}")
        return _HELD.get(text) or _HELD.setdefault(text, _Held(_ACTIVE.validate_json(text)))

    @cached_property
    def stored(self) -> frozenset[str]:
        """The `short_id` of each session directory that the node can read."""
        text = self.metadata.annotations.get(labels.STORED, "")
        return _STORED.get(text) or _STORED.setdefault(text, frozenset(text.split()))

    @cached_property
    def wanted_pods(self) -> frozenset[str]:
        return frozenset(self.metadata.annotations.get(labels.PODS, "").split())
