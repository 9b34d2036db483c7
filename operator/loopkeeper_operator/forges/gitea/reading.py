"""Reads what has happened in a repository from the timelines of the items that have changed."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.forges import translation
from loopkeeper_operator.forges.gitea.client import Gitea
from loopkeeper_operator.forges.gitea.objects import TimelineEntry
from loopkeeper_operator.forges.gitea.source import GiteaSource
from loopkeeper_operator.forges.objects import Issue
from loopkeeper_operator.forges.polling.reading import Found, Reader, Reading, described, failed_checks
from loopkeeper_operator.forges.rest import path_of
from loopkeeper_operator.intake.audience import Audience
from loopkeeper_operator.intake.events import Assigned, Closed, Edited, ItemEvent, Labeled, Other, Reopened, Subject
from loopkeeper_operator.intake.index import Sessions, repository_of
from loopkeeper_operator.intake.routing import may_start, screen
from loopkeeper_operator.intake.tracking import followed_pull, has_open_pull

# Times are whole seconds, so an item can change again without getting a new one.
_SETTLED = timedelta(seconds=2)

_Placed = tuple[float, Found]  # with the id that gives its place among the events of its second


@dataclass(frozen=True)
class _Timeline:
    listed_at: datetime  # the item's updated_at in the list
    settled: bool  # it was read so long after that, that a change would show in the list
    issue: Issue
    entries: list[TimelineEntry]


class GiteaReader(Reader):
    def __init__(self, gitea: Gitea, source: GiteaSource, sessions: Sessions, repository: WorkItem) -> None:
        super().__init__(sessions, repository)
        self._gitea, self._source = gitea, source
        self._timelines: dict[int, _Timeline] = {}
        self._checks_since: datetime | None = None  # `read_changed` can move the position past a failure

    async def read(self, since: datetime, audience: Audience) -> Reading:
        sessions = self._sessions.in_repository(self.repository)
        pulls = {followed_pull(session) for session in sessions if session.running and has_open_pull(session)}
        reading = await self._read(since, audience, {p for p in pulls if p and repository_of(p) == self.repository})
        self._checks_since = since
        return reading

    async def read_changed(self, since: datetime, audience: Audience) -> Reading:
        return await self._read(since, audience, set())

    async def _read(self, since: datetime, audience: Audience, pulls: set[WorkItem]) -> Reading:
        self._checks_since = self._checks_since or since
        query = {"since": f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        listed = self._gitea.each("", f"{path_of(self.repository)}/issues", Issue, state="all", **query)
        changed = {issue.number: issue async for issue in listed}
        before = self._timelines
        self._timelines = {n: read for n, issue in changed.items() if (read := await self._timeline(issue, query))}
        items = {replace(self.repository, number=number): read for number, read in self._timelines.items()}
        placed = [each for item, read in items.items() for each in await self._events(item, read, audience)]
        starting = {found.event.item for _, found in placed if _starts(found.event, audience)}
        for item, read in items.items():
            watched = self._is_watched(item, read.issue, starting)
            if watched or read.issue.head or self._sessions.following(item):
                placed.append((math.inf, described(item, read.issue)))
            if watched and read.issue.head:
                placed += await self._reviews(item, read)
                pulls |= {item} if read.issue.state == "open" and read is not before.get(item.number) else set()
        states = [await self._source.pull(pull) for pull in sorted(pulls, key=lambda pull: pull.number)]
        placed = [(place, found) for place, found in placed if found.event.at >= since]
        placed += [(math.inf, found) for found in failed_checks(states) if found.event.at >= self._checks_since]
        placed.sort(key=lambda each: (each[1].event.at, each[0]))
        return Reading([Found(found.key, replace(found.event, polled=True)) for _, found in placed], states)

    async def _timeline(self, listed: Issue, query: dict[str, str]) -> _Timeline | None:
        """None if the item has been deleted since the list."""
        known, item = self._timelines.get(listed.number), replace(self.repository, number=listed.number)
        if known and known.settled and known.listed_at == listed.updated_at:
            return known
        settled, issue = self._gitea.now() > (listed.updated_at + _SETTLED).timestamp(), listed
        try:
            path = f"{path_of(item)}/issues/{item.number}/timeline"
            entries = [entry async for entry in self._gitea.each("", path, TimelineEntry, **query)]
            new = entries if not known else [entry for entry in entries if entry not in known.entries]
            # Afterwards, so that no event comes with the item as it was before.
            if listed.is_pull:
                issue = await self._source.pull_request(item)
            elif any(entry.type != "comment" or may_start(translation.commented(item, entry, None)) for entry in new):
                issue = await self._source.issue(item)
        except Refused as error:
            if error.status != 404:
                raise
            return None
        return _Timeline(listed.updated_at, settled, issue, entries)

    async def _events(self, item: WorkItem, read: _Timeline, audience: Audience) -> list[_Placed]:
        subject, placed = translation.subject(item, read.issue), list[_Placed]()
        for entry in read.entries:
            event = _event(item, entry, subject)
            if _starts(event, audience):
                event = replace(event, subject=await self._as_asked(item, read, entry, audience))
            placed.append((entry.id, Found(f"event-{entry.id}", event)))
        return placed

    async def _as_asked(self, item: WorkItem, read: _Timeline, start: TimelineEntry, audience: Audience) -> Subject:
        """The item as whoever asked has read it, as far as strangers have changed it since."""
        subject = await self._source.vouched(item, read.issue, start.created_at, audience)
        for entry in read.entries:
            stranger = not audience.authorizes(translation.person(entry.user, item), item)
            if entry.type == "change_title" and entry.id > start.id and stranger:
                return replace(subject, title=entry.old_title)
        return subject

    async def _reviews(self, item: WorkItem, read: _Timeline) -> list[_Placed]:
        reviews, subject = await self._source.reviews(item), translation.subject(item, read.issue)
        entries = {e.review_id: e for e in read.entries if e.type == "review" and e.review_id in reviews.published}
        placed: list[_Placed] = []
        for id, entry in entries.items():
            placed.append((entry.id, Found(f"review-{id}", reviews.summary(id, subject, entry.created_at))))
        for comment in reviews.comments:
            published = entries.get(comment.pull_request_review_id or 0)
            if published and comment.id < published.id:
                said, place = reviews.said(comment, subject, published.created_at), published.id
            elif comment.id > _published_as(reviews.published[comment.pull_request_review_id or 0].html_url):
                said, place = reviews.said(comment, subject), comment.id
            else:  # its review is an old one, or so new that it comes with the next poll
                continue
            placed.append((place, Found(f"diff-{comment.id}", said)))
        return placed


def _published_as(url: str) -> float:
    """The id of a review's entry in the timeline, from its address. Its drafts have lower ids, and replies higher."""
    id = url.rpartition("#issuecomment-")[2]
    return int(id) if id.isdecimal() else math.inf


def _starts(event: ItemEvent, audience: Audience) -> bool:
    return may_start(event) and not screen(event, audience)


def _event(item: WorkItem, entry: TimelineEntry, subject: Subject) -> ItemEvent:
    at, actor = entry.created_at, translation.person(entry.user, item)
    match entry.type:
        case "comment":
            return translation.commented(item, entry, subject)
        case "label" if entry.body == "1" and entry.label:
            return Labeled(item=item, at=at, actor=actor, subject=subject, label=entry.label.name or "")
        case "assignees" if entry.assignee and not entry.removed_assignee:
            return Assigned(item=item, at=at, actor=actor, subject=subject, assignee=entry.assignee.login)
        case "change_title":
            return Edited(item=item, at=at, actor=actor, subject=subject, part="title", text=entry.new_title)
        case "close" | "merge_pull":
            return Closed(item=item, at=at, actor=actor, subject=subject)
        case "reopen":
            return Reopened(item=item, at=at, actor=actor, subject=subject)
    return Other(item=item, at=at)
