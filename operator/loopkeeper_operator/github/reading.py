"""Reads from the REST API the events that webhooks would have brought.

Every address is the same from poll to poll, so a repository in which nothing happens answers only 304.
"""

import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar

import structlog
from pydantic import BaseModel

from loopkeeper_api.github_config import GitHubConfig
from loopkeeper_api.names import digest
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.github import events, phrases
from loopkeeper_operator.github.client import GitHub
from loopkeeper_operator.github.errors import Refused
from loopkeeper_operator.github.events import Closed, ItemEvent, Labeled, Other, PullDescribed, Reopened, Said
from loopkeeper_operator.github.objects import CheckRuns, Comment, CommitStatuses, Issue, IssueEvent, Review
from loopkeeper_operator.github.routing import may_start, screen

log = structlog.get_logger()

M = TypeVar("M", bound=BaseModel)

_NEWEST = "30"  # the page size of lists that are read from their newest end, and rarely far
_ASK_AGAIN = 3600  # after a refusal, which costs rate limit each time


@dataclass(frozen=True)
class Found:
    key: str
    event: ItemEvent


class Reader:
    """Of one repository, which is named by its item number 1."""

    def __init__(self, github: GitHub, repository: WorkItem) -> None:
        self.repository = repository
        self._github, self._path = github, f"/repos/{repository.owner}/{repository.repo}"
        self._open_pulls: dict[int, Issue] | None = None
        self._refused_until: dict[str, float] = {}

    async def read(self, since: datetime, config: GitHubConfig, has_session: Callable[[WorkItem], bool]) -> list[Found]:
        """What has happened since then, oldest first."""
        changes = await self._newest("/issues/events", IssueEvent, lambda change: change.created_at >= since)
        comments = await self._newest(
            "/issues/comments", Comment, lambda comment: comment.created_at >= since, sort="created", direction="desc"
        )
        pulls = await self._pulls(since)
        found = [each for change in changes if (each := self._changed(change, pulls))]
        found += [await self._commented(comment, pulls, config) for comment in comments]
        starting = {f.event.item for f in found if may_start(f.event) and not screen(f.event, config)}
        for pull in pulls.values():
            item = self._item(pull.number)
            if pull.updated_at >= since:
                described = PullDescribed(item=item, at=pull.updated_at, subject=pull)
                found.append(Found(f"pull-{digest(f'{item} {pull.updated_at} {pull.body}', 16)}", described))
            if any(each in starting or has_session(each) for each in [item, *phrases.closed_by(item, pull.body or "")]):
                found += await self._reviews(pull, since) + await self._failed_checks(pull)
        recent = {f.key: Found(f.key, replace(f.event, polled=True)) for f in found if f.event.at >= since}
        return sorted(recent.values(), key=_in_order)

    async def _newest(self, path: str, model: type[M], is_new: Callable[[M], bool], **query: str) -> list[M]:
        """The new elements of a list that has the newest first; oldest first."""
        new = []
        async for page in self._github.lists(
            self.repository.owner, self._path + path, model, per_page=_NEWEST, **query
        ):
            new += [element for element in page if is_new(element)]
            if not page or not is_new(page[-1]):
                break
        return new[::-1]

    async def _pulls(self, since: datetime) -> dict[int, Issue]:
        """Those that are open or have changed. A check that fails does not count as a change."""
        if self._open_pulls is None:
            self._open_pulls = {pull.number: pull async for pull in self._each("/pulls", Issue)}
        changed = await self._newest(
            "/pulls", Issue, lambda pull: pull.updated_at >= since, state="all", sort="updated", direction="desc"
        )
        pulls = self._open_pulls | {pull.number: pull for pull in changed}
        self._open_pulls = {number: pull for number, pull in pulls.items() if pull.state == "open"}
        return pulls

    def _changed(self, change: IssueEvent, pulls: dict[int, Issue]) -> Found | None:
        if not change.issue:
            return None
        item, subject = self._item(change.issue.number), pulls.get(change.issue.number, change.issue)
        event: ItemEvent
        match change.event:
            case "labeled":
                label = (change.label and change.label.name) or ""
                event = Labeled(item=item, at=change.created_at, actor=change.actor, subject=subject, label=label)
            case "closed":
                event = Closed(item=item, at=change.created_at, actor=change.actor, subject=subject)
            case "reopened":
                event = Reopened(item=item, at=change.created_at, actor=change.actor, subject=subject)
            case _:
                event = Other(item=item, at=change.created_at)
        return Found(f"event-{change.id}", event)

    async def _commented(self, comment: Comment, pulls: dict[int, Issue], config: GitHubConfig) -> Found:
        number = int(comment.issue_url.rpartition("/")[2])  # a comment has no other field that names its item
        said = events.commented(self._item(number), comment, pulls.get(number))
        if not said.subject and may_start(said) and not screen(said, config):
            try:
                issue = await self._github.get(self.repository.owner, f"{self._path}/issues/{number}", Issue)
                said = replace(said, subject=issue)
            except Refused as error:  # deleted since
                log.warning("poll.item_unreadable", work_item=str(said.item), error=str(error))
        return Found(f"comment-{comment.id}", said)

    async def _reviews(self, pull: Issue, since: datetime) -> list[Found]:
        """Every comment on a diff belongs to a review, a reply too, and is published with it."""
        item, path = self._item(pull.number), f"/pulls/{pull.number}"
        found, published = [], {}
        async for review in self._each(f"{path}/reviews", Review):
            if review.submitted_at and review.submitted_at >= since:
                published[review.id] = review.submitted_at
                found.append(Found(f"review-{review.id}", events.reviewed(item, review, pull)))
        if published:
            async for comment in self._each(f"{path}/comments", Comment):
                if at := published.get(comment.pull_request_review_id or 0):
                    found.append(Found(f"diff-{comment.id}", events.commented_on_diff(item, comment, pull, at)))
        return found

    async def _failed_checks(self, pull: Issue) -> list[Found]:
        if pull.state != "open" or not pull.head:
            return []
        item, commit = self._item(pull.number), pull.head.sha
        runs = [run for page in await self._of_commit(commit, "check-runs", CheckRuns) for run in page.check_runs]
        statuses = [each for page in await self._of_commit(commit, "status", CommitStatuses) for each in page.statuses]
        failed = [events.check_failed(item, run) for run in runs]
        failed += [events.status_failed(item, commit, status, pull.html_url) for status in statuses]
        return [Found(f"check-{digest(f'{item} {commit} {f.check} {f.at}', 16)}", f) for f in failed if f]

    async def _of_commit(self, commit: str, what: str, model: type[M]) -> list[M]:
        """These take permissions of their own, and the rest of the poll must work without them."""
        if time.monotonic() < self._refused_until.get(what, 0):
            return []
        try:
            pages = self._github.pages(self.repository.owner, f"{self._path}/commits/{commit}/{what}", model)
            return [page async for page in pages]
        except Refused as error:
            if error.status == 403:
                self._refused_until[what] = time.monotonic() + _ASK_AGAIN
            message = "failed checks are not polled; let the credentials read checks and commit statuses"
            log.warning("poll.checks_unreadable", repository=self._path, error=str(error), message=message)
            return []

    def _each(self, path: str, model: type[M]) -> AsyncIterator[M]:
        return self._github.each(self.repository.owner, self._path + path, model)

    def _item(self, number: int) -> WorkItem:
        return replace(self.repository, number=number)


def _in_order(found: Found) -> tuple[datetime, int]:
    """GitHub's times are whole seconds. Within one, a start comes before what is said, and that before the end."""
    event = found.event
    ends = isinstance(event, Closed) and event.subject is not None and event.subject.state == "closed"
    return event.at, 2 if ends else 1 if isinstance(event, Said | events.CheckFailed | PullDescribed) else 0
