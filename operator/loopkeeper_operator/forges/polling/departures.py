"""Notices issues that were deleted or transferred. No list shows that, so each one is asked for in turn."""

from dataclasses import replace
from datetime import datetime

from loopkeeper_api import labels
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.forges.source import RestSource
from loopkeeper_operator.intake.events import Closed, ItemEvent, Transferred
from loopkeeper_operator.intake.index import Sessions, current_item, repository_of
from loopkeeper_operator.intake.tracking import followed_pull

AT_EACH_POLL = 10


class Departures:
    """Of one repository."""

    def __init__(self, source: RestSource, sessions: Sessions, repository: WorkItem) -> None:
        self._source, self._sessions, self._repository = source, sessions, repository
        self.turn = 1  # the polls that it takes to ask for all
        self._last = 0  # the number of the last issue that was asked for
        self._closed: set[WorkItem] = set()  # if a person continues such a session, it is not closed again

    async def find(self, now: datetime) -> list[ItemEvent]:
        found: list[ItemEvent] = []
        issues = self._issues()
        self.turn = len(issues) // AT_EACH_POLL + 1
        for item in sorted(issues, key=lambda item: (item.number <= self._last, item.number))[:AT_EACH_POLL]:
            self._last = item.number
            try:
                issue = await self._source.issue(item)
            except Refused as error:
                if error.status in (404, 410):  # 404: it went where the credentials do not reach
                    found.append(Closed(item=item, at=now, polled=True))
                continue
            home = issue.repository_url.split("/")[-2:]  # Gitea gives none, and transfers no issues
            if len(home) == 2 and (to := replace(item, owner=home[0], repo=home[1], number=issue.number)) != item:
                found.append(Transferred(item=item, at=now, to=to, polled=True))
        return found

    def handled(self, event: ItemEvent) -> None:
        if not any(session.running for session in self._sessions.following(event.item)):
            self._closed.add(event.item)

    def _issues(self) -> set[WorkItem]:
        """One that has no title was never seen to exist. A pull request can be neither deleted nor transferred."""
        return {
            item
            for session in self._sessions.in_repository(self._repository)
            if session.running and labels.TITLE in session.metadata.annotations
            if repository_of(item := current_item(session)) == self._repository and followed_pull(session) != item
        } - self._closed
