"""The look-ups that are the same on both forges."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forges import translation
from loopkeeper_operator.forges.objects import CommitStatus, Issue
from loopkeeper_operator.forges.rest import RestClient, path_of
from loopkeeper_operator.intake.audience import Audience
from loopkeeper_operator.intake.events import CheckFailed, Described, PullRead, Subject
from loopkeeper_operator.intake.source import Source


class RestSource(Source, ABC):
    def __init__(self, client: RestClient) -> None:
        self._client = client

    def reconfigured(self) -> None:
        """The config or the credentials have changed."""

    async def issue(self, item: WorkItem) -> Issue:
        return await self._client.get(item.owner, f"{path_of(item)}/issues/{item.number}", Issue)

    async def pull_request(self, item: WorkItem) -> Issue:
        return await self._client.get(item.owner, f"{path_of(item)}/pulls/{item.number}", Issue)

    async def subject(self, item: WorkItem) -> Subject:
        issue = await self.issue(item)
        return translation.subject(item, await self.pull_request(item) if issue.is_pull else issue)

    async def as_asked(self, item: WorkItem, at: datetime, audience: Audience) -> Subject:
        return await self.vouched(item, await self.issue(item), at, audience)

    @abstractmethod
    async def vouched(self, item: WorkItem, issue: Issue, at: datetime, audience: Audience) -> Subject:
        """The API gives a description as it is now, and not as whoever asked at that time has read it."""

    async def pulls_from(self, repository: WorkItem, branch: str) -> list[Described]:
        """Gitea knows no `head`, and gives the newest."""
        path, head = f"{path_of(repository)}/pulls", f"{repository.owner}:{branch}"
        pulls = await anext(self._client.lists(repository.owner, path, Issue, head=head))
        items = {replace(repository, number=p.number): p for p in pulls if p.head and p.head.ref == branch}
        return [Described(item=i, at=p.updated_at, subject=translation.subject(i, p)) for i, p in items.items()]


def pull_read(
    item: WorkItem,
    pull: Issue,
    statuses: Sequence[CommitStatus],
    conflicted: bool | None,
    runs: Sequence[tuple[str, CheckFailed | None]] = (),
) -> PullRead:
    """`runs` are further checks: each one's result, and its failure."""
    checks = [*runs, *((status.state, translation.status_failed(item, pull, status)) for status in statuses)]
    return PullRead(
        item=item,
        at=pull.updated_at,
        subject=translation.subject(item, pull),
        polled=True,
        checks=translation.checks([result for result, _ in checks]),
        failed=tuple(failure for _, failure in checks if failure),
        conflicted=conflicted,
    )
