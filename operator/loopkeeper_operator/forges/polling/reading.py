"""What a poll of one repository gives, and what the forges' readers share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from loopkeeper_api.names import digest
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forges import translation
from loopkeeper_operator.forges.objects import Issue
from loopkeeper_operator.intake import phrases
from loopkeeper_operator.intake.audience import Audience
from loopkeeper_operator.intake.events import Described, ItemEvent, PullRead
from loopkeeper_operator.intake.index import Sessions


@dataclass(frozen=True)
class Found:
    key: str
    event: ItemEvent


@dataclass(frozen=True)
class Reading:
    found: list[Found]  # what has happened, oldest first
    pulls: list[PullRead]  # how the sessions' open pull requests stand


class Reader(ABC):
    """Of one repository, which is named by its item number 1."""

    def __init__(self, sessions: Sessions, repository: WorkItem) -> None:
        self.repository, self._sessions = repository, sessions

    @abstractmethod
    async def read(self, since: datetime, audience: Audience) -> Reading: ...

    async def read_changed(self, since: datetime, audience: Audience) -> Reading:
        """It may leave out the pull requests that have not changed, although their checks may have."""
        return await self.read(since, audience)

    def _is_watched(self, item: WorkItem, issue: Issue, starting: set[WorkItem]) -> bool:
        """Whether a running session hears of it, or will when this poll has been routed."""
        items = [item, *(phrases.closed_by(item, issue.body or "") if issue.head else ())]
        sessions = [s for each in items for s in (*self._sessions.following(each), *self._sessions.linked_to(each))]
        sessions += self._sessions.on_branch(item, issue.head.ref) if issue.head else []
        return bool(starting.intersection(items)) or any(session.running for session in sessions)


def described(item: WorkItem, issue: Issue) -> Found:
    subject = translation.subject(item, issue)
    version = digest(f"{item} {issue.updated_at} {issue.title} {issue.body} {subject.pull} {subject.head}", 16)
    return Found(f"item-{version}", Described(item=item, at=issue.updated_at, subject=subject))


def failed_checks(pulls: Iterable[PullRead]) -> list[Found]:
    failed = (check for pull in pulls for check in pull.failed)
    return [Found(f"check-{digest(f'{f.item} {f.commit} {f.check} {f.at}', 16)}", f) for f in failed]
