"""What reporting needs of a forge. Every call can raise a ForgeError."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Protocol

from pydantic import AwareDatetime

from loopkeeper_api.meta import Model
from loopkeeper_api.session import Cause
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.intake.requests import Origin


@dataclass(frozen=True)
class Place:
    """An item's conversation, or the review thread that begins with the comment `thread`."""

    item: WorkItem
    thread: int | None = None


class Posted(Model):
    id: int
    url: str
    at: AwareDatetime  # on the forge's clock

    def is_before(self, origin: Origin) -> bool:
        """A forge's times are whole seconds. Within one, the ids give the order."""
        return (self.at, self.id) < (origin.at, origin.comment or 0)


@dataclass(frozen=True)
class Comment:
    posted: Posted
    body: str
    ours: bool  # from the operator's account
    by_agent: bool


@dataclass(frozen=True)
class Limits:
    per_minute: int
    per_hour: int


class Reaction(StrEnum):
    SEEN = "eyes"
    DELIVERED = "rocket"
    FAILED = "confused"
    OBEYED = "+1"


class Forge(Protocol):
    name: str
    provider: str  # it answers for the items whose `forge` this is
    timeout: float  # this long after it was sent, a request has taken effect or never will

    @property
    def limits(self) -> Limits: ...

    @property
    def needs_input_label(self) -> str: ...

    def obstacle(self, item: WorkItem) -> Cause | None:
        """Why nothing can be written to the item."""

    def hears(self, item: WorkItem) -> bool:
        """Whether comments on the item reach us."""

    def comments(self, place: Place, since: datetime | None) -> AsyncIterator[Comment]:
        """At least those written since then. For a thread, those of the item's conversation too."""

    async def comment(self, place: Place, body: str) -> Posted:
        """If the thread is gone, it goes to the item's conversation."""

    async def read(self, item: WorkItem, id: int) -> str: ...

    async def edit(self, item: WorkItem, id: int, body: str) -> None: ...

    def can_react(self, comment: str) -> bool:
        """`comment` is what the forge's events call a comment."""

    async def react(self, comment: str, reaction: Reaction) -> None:
        """A repeat changes nothing."""

    async def label(self, item: WorkItem, name: str, *, on: bool) -> None:
        """A repeat changes nothing."""
