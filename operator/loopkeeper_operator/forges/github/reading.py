"""Reads from the REST API the events that webhooks would have brought.

Every address is the same from poll to poll, so a repository in which nothing happens answers only 304.
"""

import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TypeVar

import structlog
from pydantic import BaseModel

from loopkeeper_api.names import digest
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.forges import translation
from loopkeeper_operator.forges.github.client import GitHub
from loopkeeper_operator.forges.github.graphql import Edit
from loopkeeper_operator.forges.github.objects import Comment, IssueEvent
from loopkeeper_operator.forges.github.source import GitHubSource
from loopkeeper_operator.forges.github.translation import commented_on_diff
from loopkeeper_operator.forges.objects import Issue, Review
from loopkeeper_operator.forges.polling.reading import Found, Reader, Reading, described, failed_checks
from loopkeeper_operator.forges.rest import path_of
from loopkeeper_operator.intake.audience import Audience
from loopkeeper_operator.intake.events import (
    Assigned,
    Closed,
    CommentEdited,
    Edited,
    ItemEvent,
    Labeled,
    Other,
    Reopened,
    Said,
)
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.intake.routing import may_start, screen

log = structlog.get_logger()

M = TypeVar("M", bound=BaseModel)

_NEWEST = "30"  # the page size of lists that are read from their newest end, and rarely far
_BY_UPDATE = {"sort": "updated", "direction": "desc"}
_PUBLISHING = timedelta(seconds=2)  # a review's comments count as updated when it is submitted


class GitHubReader(Reader):
    def __init__(self, github: GitHub, source: GitHubSource, sessions: Sessions, repository: WorkItem) -> None:
        super().__init__(sessions, repository)
        self._github, self._source = github, source
        self._open_pulls: dict[int, Issue] | None = None

    async def read(self, since: datetime, audience: Audience) -> Reading:
        changes = await self._newest("/issues/events", IssueEvent, lambda change: change.created_at >= since)
        comments = await self._newest("/issues/comments", Comment, lambda c: c.changed_at >= since, **_BY_UPDATE)
        pulls = await self._pulls(since)
        issues = await self._newest(
            "/issues", Issue, lambda issue: issue.updated_at >= since, state="all", **_BY_UPDATE
        )
        known = {change.issue.number: change.issue for change in changes if change.issue}
        known |= {issue.number: issue for issue in issues} | pulls
        found = [self._changed(change, known[change.issue.number]) for change in changes if change.issue]
        for comment in sorted(comments, key=lambda comment: comment.id):
            item = self._item(comment.issue_url)  # a comment has no other field that names its item
            subject = translation.subject(item, known[item.number]) if item.number in known else None
            found += await self._with_edit(translation.commented(item, comment, subject), comment, audience)
        starts = [f for f in found if f.event.at >= since and may_start(f.event) and not screen(f.event, audience)]
        starting = {start.event.item for start in starts}
        found += [await self._as_asked(start, known, changes, audience) for start in starts]
        states = []
        for issue in known.values():
            item = replace(self.repository, number=issue.number)
            watched = self._is_watched(item, issue, starting)
            if issue.updated_at >= since and (issue.head or watched or self._sessions.following(item)):
                found += await self._described(item, issue, watched)
            if watched and issue.head:
                found += await self._reviews(item, issue, since)
                states += [await self._source.pull(item)] if issue.state == "open" else []
        found += failed_checks(states)
        found += await self._edits_on_diffs(since, found, audience) if states else []
        recent = {f.key: Found(f.key, replace(f.event, polled=True)) for f in found if f.event.at >= since}
        return Reading(sorted(recent.values(), key=_in_order), states)

    async def _newest(self, path: str, model: type[M], is_new: Callable[[M], bool], **query: str) -> list[M]:
        """The new elements of a list that has the newest first; oldest first."""
        new, owner = [], self.repository.owner
        async for page in self._github.lists(owner, path_of(self.repository) + path, model, per_page=_NEWEST, **query):
            new += [element for element in page if is_new(element)]
            if not page or not is_new(page[-1]):
                break
        return new[::-1]

    async def _pulls(self, since: datetime) -> dict[int, Issue]:
        """Those that are open or have changed. A check that fails does not count as a change."""
        if self._open_pulls is None:
            self._open_pulls = {pull.number: pull async for pull in self._each("/pulls", Issue)}
        changed = await self._newest("/pulls", Issue, lambda pull: pull.updated_at >= since, state="all", **_BY_UPDATE)
        pulls = self._open_pulls | {pull.number: pull for pull in changed}
        self._open_pulls = {number: pull for number, pull in pulls.items() if pull.state == "open"}
        return pulls

    def _changed(self, change: IssueEvent, issue: Issue) -> Found:
        item, at = replace(self.repository, number=issue.number), change.created_at
        subject, actor = translation.subject(item, issue), translation.person(change.assigner or change.actor, item)
        event: ItemEvent
        match change.event:
            case "labeled":
                label = (change.label and change.label.name) or ""
                event = Labeled(item=item, at=at, actor=actor, subject=subject, label=label)
            case "assigned" if change.assignee and change.assigner:  # its actor can be the assignee
                event = Assigned(item=item, at=at, actor=actor, subject=subject, assignee=change.assignee.login)
            case "renamed" if change.rename:
                event = Edited(item=item, at=at, actor=actor, subject=subject, part="title", text=change.rename["to"])
            case "closed":
                event = Closed(item=item, at=at, actor=actor, subject=subject)
            case "reopened":
                event = Reopened(item=item, at=at, actor=actor, subject=subject)
            case _:
                event = Other(item=item, at=at)
        return Found(f"event-{change.id}", event)

    async def _as_asked(
        self, start: Found, known: dict[int, Issue], changes: list[IssueEvent], audience: Audience
    ) -> Found:
        """The start with the item as whoever asked has read it, as far as strangers have changed it since."""
        item, at = start.event.item, start.event.at
        try:
            issue = known.get(item.number) or await self._source.issue(item)
        except Refused as error:  # deleted since
            log.warning("poll.item_unreadable", work_item=str(item), error=str(error))
            return start
        subject = await self._source.vouched(item, issue, at, audience)
        for change in changes:
            if not change.issue or change.issue.number != item.number:
                continue
            subject = replace(subject, title=change.issue.title)  # a list that was read later may have a newer one
            stranger = not audience.authorizes(translation.person(change.actor, item), item)
            if change.rename and change.created_at >= at and stranger:
                subject = replace(subject, title=change.rename["from"])
                break
        return Found(start.key, replace(start.event, subject=subject))

    async def _described(self, item: WorkItem, issue: Issue, watched: bool) -> list[Found]:
        subject, found = translation.subject(item, issue), [described(item, issue)]
        if watched and (edit := await self._last_edit(item, issue)):
            edited = Edited(item=item, at=edit.at, actor=edit.by, subject=subject, part="description", text=edit.body)
            found.append(Found(f"edit-{digest(f'{item} {edit}', 16)}", edited))
        return found

    async def _with_edit(self, said: Said, comment: Comment, audience: Audience) -> list[Found]:
        """People with write access can edit anybody's comment, and its words are then theirs."""
        found = [Found(said.key, said)]
        if comment.changed_at <= said.at:
            return found
        found.append(Found(f"touched-{comment.id}", Other(item=said.item, at=comment.changed_at)))
        if screen(said, audience) or not (edit := await self._last_edit(said.item, comment)) or edit.at < said.at:
            return found
        if not audience.authorizes(edit.by, said.item) and not audience.is_review_bot(said):
            return found[1:]
        worded = replace(said, body=edit.body)
        edited = CommentEdited(item=said.item, at=edit.at, actor=edit.by, subject=said.subject, comment=worded)
        return [*found, Found(f"edit-{digest(f'{said.key} {edit}', 16)}", edited)]

    async def _last_edit(self, item: WorkItem, text: Issue | Comment) -> Edit | None:
        with contextlib.suppress(Refused):
            return await self._source.last_edit(item, text)
        return None

    async def _reviews(self, item: WorkItem, pull: Issue, since: datetime) -> list[Found]:
        """Every comment on a diff belongs to a review, a reply too, and is published with it."""
        subject, path = translation.subject(item, pull), f"/pulls/{pull.number}"
        found, published = [], {}
        async for review in self._each(f"{path}/reviews", Review):
            if review.submitted_at and review.submitted_at >= since:
                published[review.id] = review.submitted_at
                found.append(Found(f"review-{review.id}", translation.reviewed(item, review, subject, since)))
        if published:
            async for comment in self._each(f"{path}/comments", Comment):
                if at := published.get(comment.pull_request_review_id or 0):
                    found.append(Found(f"diff-{comment.id}", commented_on_diff(item, comment, subject, at)))
        return found

    async def _edits_on_diffs(self, since: datetime, found: list[Found], audience: Audience) -> list[Found]:
        published, edits = {each.key: each.event.at for each in found}, []
        for comment in await self._newest("/pulls/comments", Comment, lambda c: c.changed_at >= since, **_BY_UPDATE):
            item, at = self._item(comment.pull_request_url), published.get(f"diff-{comment.id}", comment.created_at)
            heard = [*self._sessions.following(item), *self._sessions.linked_to(item)]
            if heard and comment.changed_at > at + _PUBLISHING:
                said = commented_on_diff(item, comment, None, at)
                edits += [f for f in await self._with_edit(said, comment, audience) if not isinstance(f.event, Said)]
        return edits

    def _each(self, path: str, model: type[M]) -> AsyncIterator[M]:
        return self._github.each(self.repository.owner, path_of(self.repository) + path, model)

    def _item(self, url: str) -> WorkItem:
        return replace(self.repository, number=int(url.rpartition("/")[2]))


def _in_order(found: Found) -> tuple[datetime, int]:
    """GitHub's times are whole seconds. Within one, a start comes before what is said, and that before the end."""
    event = found.event
    if isinstance(event, Closed):
        return event.at, 2 if event.subject and not event.subject.open else 0
    return event.at, 0 if isinstance(event, Labeled | Assigned | Reopened) else 1
