"""GitHub's answers to intake's look-ups."""

import asyncio
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

import structlog
from cachetools import LRUCache
from pydantic import BaseModel
from yarl import URL

from loopkeeper_api.names import digest
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.forges import translation
from loopkeeper_operator.forges.github import graphql, logs, objects
from loopkeeper_operator.forges.github.client import GitHub
from loopkeeper_operator.forges.github.objects import PAGE_SIZE, CheckRuns, Comment
from loopkeeper_operator.forges.github.translation import check_failed, commented_on_diff
from loopkeeper_operator.forges.objects import CommitStatuses, Issue, Review
from loopkeeper_operator.forges.rest import path_of
from loopkeeper_operator.forges.source import RestSource, pull_read
from loopkeeper_operator.intake.audience import Audience
from loopkeeper_operator.intake.events import PullRead, Said, Subject
from loopkeeper_operator.intake.source import Annotation, Comments

log = structlog.get_logger()

M = TypeVar("M", bound=BaseModel)

_ASK_AGAIN = 3600  # after a refusal, which costs rate limit each time
_DIFF_PAGES = 10


class GitHubSource(RestSource):
    def __init__(self, github: GitHub, clock: Clock) -> None:
        super().__init__(github)
        self._github, self._clock = github, clock
        self._refused_until: dict[tuple[str, str], float] = {}
        # A GraphQL query is not conditional, so it is made once for each version of a text.
        self._edits: LRUCache[str, graphql.Edit | Refused | None] = LRUCache(1000)

    def reconfigured(self) -> None:
        self._refused_until.clear()
        self._edits.clear()

    async def vouched(self, item: WorkItem, issue: Issue, at: datetime, audience: Audience) -> Subject:
        subject = translation.subject(item, issue)
        if issue.updated_at < at:
            return subject
        try:
            edit = await self.last_edit(item, issue)
            trusted = not edit or edit.at < at or audience.authorizes(edit.by, item)
        except Refused:  # only its author and people with write access can edit it
            edit, trusted = None, audience.authorizes(subject.author, item)
        if not trusted:
            return replace(subject, body="", withheld=True)
        return replace(subject, body=edit.body) if edit else subject

    async def last_edit(self, item: WorkItem, text: Issue | Comment) -> graphql.Edit | None:
        key = digest(f"{text.node_id} {text.updated_at} {text.body}", 32)
        if key not in self._edits:
            try:
                self._edits[key] = await graphql.last_edit(self._github, item.owner, text.node_id)
            except Refused as error:
                log.warning("poll.editor_unknown", work_item=str(item), error=str(error))
                self._edits[key] = Refused(error.status, str(error))
        if isinstance(edit := self._edits[key], Refused):
            raise Refused(edit.status, str(edit))
        return edit

    async def discussion(self, item: WorkItem) -> Comments:
        """The list has the oldest first, so of a long one it reads the first page and the last two."""

        async def page(number: int) -> list[Comment]:
            path = f"{path_of(item)}/issues/{item.number}/comments"
            return await anext(self._github.lists(item.owner, path, Comment, page=str(number)))

        comments, total = list(await page(1)), 0
        if len(comments) >= PAGE_SIZE:
            total = (await self.issue(item)).comments or 0
            last = -(-total // PAGE_SIZE)
            for more in await asyncio.gather(*map(page, range(max(last - 1, 2), last + 1))):
                comments += more
        read = {comment.id: translation.commented(item, comment, None) for comment in comments}
        return Comments(list(read.values()), max(total - len(read), 0))

    async def review(self, item: WorkItem, id: int) -> list[Said]:
        path = f"{path_of(item)}/pulls/{item.number}/reviews/{id}"
        review, comments = await asyncio.gather(self._github.get(item.owner, path, Review), self._on_diff(item))
        summary = translation.reviewed(item, review, None, self._clock.now())
        return [summary, *(said for said in comments if said.review == id)]

    async def open_threads(self, item: WorkItem) -> list[Said]:
        threads, comments = await asyncio.gather(graphql.open_threads(self._github, item), self._on_diff(item))
        return sorted((said for said in comments if said.thread in threads), key=lambda said: said.thread or 0)

    async def _on_diff(self, item: WorkItem) -> list[Said]:
        """The newest thousand, oldest first."""
        path, comments = f"{path_of(item)}/pulls/{item.number}/comments", []
        async for page in self._github.lists(item.owner, path, Comment, sort="created", direction="desc"):
            comments += page
            if len(comments) >= _DIFF_PAGES * PAGE_SIZE:
                break
        return [commented_on_diff(item, each, None, each.created_at) for each in reversed(comments)]

    async def pull(self, item: WorkItem) -> PullRead:
        pull = await self.pull_request(item)
        commit = pull.head.sha if pull.head else ""
        run_pages, status_pages = await asyncio.gather(
            self._of_commit(item, commit, "check-runs", CheckRuns),
            self._of_commit(item, commit, "status", CommitStatuses),
        )
        runs = [(run.conclusion or "pending", check_failed(item, run)) for page in run_pages for run in page.check_runs]
        statuses = [status for page in status_pages for status in page.statuses or ()]
        return pull_read(item, pull, statuses, None if pull.mergeable is None else not pull.mergeable, runs)

    async def _of_commit(self, item: WorkItem, commit: str, what: str, model: type[M]) -> list[M]:
        """These take permissions of their own, and the rest must work without them."""
        repository = path_of(item)
        if self._clock.monotonic() < self._refused_until.get((repository, what), 0):
            return []
        try:
            return [
                page async for page in self._github.pages(item.owner, f"{repository}/commits/{commit}/{what}", model)
            ]
        except Refused as error:
            if error.status == 403:
                self._refused_until[repository, what] = self._clock.monotonic() + _ASK_AGAIN
            message = "failed checks are not polled; let the credentials read checks and commit statuses"
            log.warning("poll.checks_unreadable", repository=repository, error=str(error), message=message)
            return []

    async def annotations(self, item: WorkItem, run: int) -> list[Annotation]:
        path = f"{path_of(item)}/check-runs/{run}/annotations"
        page = await anext(self._github.lists(item.owner, path, objects.CheckAnnotation))
        failures_first = sorted(page, key=lambda note: note.annotation_level != "failure")
        return [
            Annotation(note.path, str(note.start_line), note.message or note.title or "") for note in failures_first
        ]

    async def log_end(self, item: WorkItem, run: int) -> str:
        """A job of GitHub Actions has the id of its check run. Another app's check run has no job."""
        try:
            found = await self._github.download(item.owner, f"{path_of(item)}/actions/jobs/{run}/logs")
        except Refused as error:
            if error.status == 404:
                return ""
            raise
        return logs.plain_end(
            await logs.download_end(found, URL(self._github.api)) if isinstance(found, URL) else found
        )

    def how_to_read(self, item: WorkItem, what: str, id: int | None = None) -> str:
        repository, number = f"{item.owner}/{item.repo}", item.number
        return {
            "item": f"gh api repos/{repository}/issues/{number}",
            "discussion": f"gh api --paginate repos/{repository}/issues/{number}/comments",
            "threads": f"gh api --paginate repos/{repository}/pulls/{number}/comments",
            "review": f"gh api --paginate repos/{repository}/pulls/{number}/reviews/{id}/comments",
            "checks": f"gh pr checks {number} --repo {repository}",
            "log": f"gh api repos/{repository}/actions/jobs/{id}/logs",
        }[what]
