"""Gitea's answers to intake's look-ups."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from cachetools import LRUCache

from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forges import translation
from loopkeeper_operator.forges.gitea.client import Gitea
from loopkeeper_operator.forges.gitea.objects import DiffComment, Review
from loopkeeper_operator.forges.objects import Comment, CommitStatus, CommitStatuses, Issue
from loopkeeper_operator.forges.rest import path_of
from loopkeeper_operator.forges.source import RestSource, pull_read
from loopkeeper_operator.intake.audience import Audience
from loopkeeper_operator.intake.events import PullRead, Said, Subject
from loopkeeper_operator.intake.source import Annotation, Comments

CONFLICT_AFTER = 10.0  # seconds. While Gitea works out whether it can be merged, it says that it cannot.

_STATES = {"COMMENT": "commented", "REQUEST_CHANGES": "changes requested"}
_MOST_STATUS_PAGES = 10


@dataclass(frozen=True)
class Reviews:
    """A pull request's, with their comments, oldest first."""

    item: WorkItem
    published: Mapping[int, Review]
    comments: list[DiffComment]
    has_own_draft: bool  # Gitea shows a draft only to its author, and to an administrator

    def thread(self, first: int) -> list[DiffComment]:
        spot = next((comment.spot for comment in self.comments if comment.id == first), None)
        return [comment for comment in self.comments if comment.spot == spot]

    def summary(self, id: int, about: Subject | None = None, at: datetime | None = None) -> Said:
        review = self.published[id]
        said = translation.reviewed(self.item, review, about, review.submitted_at)
        return replace(said, at=at or said.at, state=_STATES.get(review.state, said.state))

    def said(self, comment: DiffComment, about: Subject | None = None, published: datetime | None = None) -> Said:
        """Without `published` it is a reply, which Gitea files under the review that began the thread."""
        said = translation.on_diff(self.item, comment, about, published or comment.created_at)
        first = next(each.id for each in self.comments if each.spot == comment.spot)
        line = str(comment.position or comment.original_position or "")
        return replace(said, thread=first, line=line, review=said.review if published else None)


class GiteaSource(RestSource):
    def __init__(self, gitea: Gitea, clock: Clock) -> None:
        super().__init__(gitea)
        self._clock = clock
        self._unmergeable_since: LRUCache[tuple[WorkItem, str, str], float] = LRUCache(10_000)
        self._comments: LRUCache[tuple[WorkItem, int, int], list[DiffComment]] = LRUCache(2000)

    def reconfigured(self) -> None:
        self._comments.clear()

    async def vouched(self, item: WorkItem, issue: Issue, at: datetime, audience: Audience) -> Subject:
        """Gitea does not tell who edited it, or when. Only its author and people with write access can."""
        subject = translation.subject(item, issue)
        if issue.updated_at < at + timedelta(seconds=1) or audience.authorizes(subject.author, item):
            return subject
        return replace(subject, body="", withheld=True)

    async def discussion(self, item: WorkItem) -> Comments:
        comments = self._client.each(item.owner, f"{path_of(item)}/issues/{item.number}/comments", Comment)
        return Comments([translation.commented(item, comment, None) async for comment in comments])

    async def reviews(self, item: WorkItem, *, fresh: bool = False) -> Reviews:
        """Unless `fresh`, a review's comments are read again only when their number changes."""
        path, login = f"{path_of(item)}/pulls/{item.number}/reviews", await self._client.login()

        async def comments_of(review: Review) -> list[DiffComment]:
            key = item, review.id, review.comments_count
            if fresh or (known := self._comments.get(key)) is None:
                comments = self._client.each(item.owner, f"{path}/{review.id}/comments", DiffComment)
                known = self._comments[key] = [comment async for comment in comments]
            return known

        every = [review async for review in self._client.each(item.owner, path, Review)]
        published = {review.id: review for review in every if review.is_published}
        lists = await asyncio.gather(*(comments_of(review) for review in published.values() if review.comments_count))
        drafters = {review.user.login for review in every if review.state == "PENDING" and review.user}
        comments = sorted((comment for each in lists for comment in each), key=lambda comment: comment.id)
        return Reviews(item, published, comments, has_own_draft=login in drafters)

    async def review(self, item: WorkItem, id: int) -> list[Said]:
        reviews = await self.reviews(item)
        if id not in reviews.published:  # deleted since
            return []
        summary = reviews.summary(id)
        parts = [reviews.said(c, published=summary.at) for c in reviews.comments if c.pull_request_review_id == id]
        return [summary, *(said for said in parts if said.actor == summary.actor)]

    async def open_threads(self, item: WorkItem) -> list[Said]:
        reviews = await self.reviews(item, fresh=True)
        resolved = {comment.spot for comment in reviews.comments if comment.resolver}
        threads = [reviews.said(comment) for comment in reviews.comments if comment.spot not in resolved]
        return sorted(threads, key=lambda said: said.thread or 0)

    async def pull(self, item: WorkItem) -> PullRead:
        pull = await self.pull_request(item)
        commit = pull.head.sha if pull.head else ""
        statuses = await self._statuses(item, commit) if commit else []
        return pull_read(item, pull, statuses, self._is_conflicted(item, commit, pull))

    async def _statuses(self, item: WorkItem, commit: str) -> list[CommitStatus]:
        """The latest of each context. Its total is that of the page, so only an empty page is the last."""
        found: list[CommitStatus] = []
        for page in range(1, _MOST_STATUS_PAGES + 1):
            path = f"{path_of(item)}/commits/{commit}/status?limit=50&page={page}"
            if not (statuses := (await self._client.get(item.owner, path, CommitStatuses)).statuses):
                break
            found += statuses
        return found

    def _is_conflicted(self, item: WorkItem, commit: str, pull: Issue) -> bool | None:
        key, now = (item, commit, pull.base.sha), self._clock.monotonic()
        if pull.mergeable or pull.draft or pull.state != "open":  # a draft is never called mergeable
            self._unmergeable_since.pop(key, None)
            return False
        return True if now >= self._unmergeable_since.setdefault(key, now) + CONFLICT_AFTER else None

    async def annotations(self, item: WorkItem, run: int) -> list[Annotation]:
        """A commit status has none, and no log. It names no run, so neither is ever asked for."""
        return []

    async def log_end(self, item: WorkItem, run: int) -> str:
        return ""

    def how_to_read(self, item: WorkItem, what: str, id: int | None = None) -> str:
        issue, pull = f"issues/{item.number}", f"pulls/{item.number}"
        paths = {
            "item": issue,
            "discussion": f"{issue}/comments",
            "threads": f"{pull}/reviews",
            "review": f"{pull}/reviews/{id}/comments",
        }
        return f"gitea-cli get {path_of(item)}/{paths.get(what, 'commits/$(git rev-parse HEAD)/status')}"
