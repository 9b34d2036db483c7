"""What the operator can look up on a forge. Every call may raise ForgeError."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.intake.audience import Audience
from loopkeeper_operator.intake.events import Described, PullRead, Said, Subject


@dataclass(frozen=True)
class Comments:
    read: list[Said] = field(default_factory=list)  # oldest first
    unread: int = 0  # there were too many to read them all


@dataclass(frozen=True)
class Annotation:
    path: str
    line: str
    message: str


class Source(Protocol):
    async def subject(self, item: WorkItem) -> Subject:
        """As it is now; a pull request with its head."""

    async def as_asked(self, item: WorkItem, at: datetime, audience: Audience) -> Subject:
        """The same, without what somebody who is not heard has changed since `at`."""

    async def discussion(self, item: WorkItem) -> Comments: ...

    async def review(self, item: WorkItem, id: int) -> list[Said]:
        """Its summary, and then its comments."""

    async def open_threads(self, item: WorkItem) -> list[Said]:
        """The comments of the review threads that are not resolved, thread by thread."""

    async def pull(self, item: WorkItem) -> PullRead: ...

    async def pulls_from(self, repository: WorkItem, branch: str) -> list[Described]: ...

    async def annotations(self, item: WorkItem, run: int) -> list[Annotation]: ...

    async def log_end(self, item: WorkItem, run: int) -> str:
        """The plain text of its last part, up to the failure. Empty if the check has no log."""

    def how_to_read(self, item: WorkItem, what: str, id: int | None = None) -> str:
        """A command for the agent. `what` is item, discussion, threads, review, checks or log."""
