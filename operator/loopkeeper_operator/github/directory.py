"""Finds the sessions that an event concerns, from the cache alone."""

from collections import OrderedDict, defaultdict
from dataclasses import replace
from datetime import datetime

from loopkeeper_api import workitem
from loopkeeper_api.github_config import GitHubConfig
from loopkeeper_api.meta import now
from loopkeeper_api.runtime.store import Change
from loopkeeper_api.session import Session
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.github import phrases
from loopkeeper_operator.github.events import Event, ItemEvent, Renamed
from loopkeeper_operator.github.journal import Entry, Journal
from loopkeeper_operator.github.steps import Facts, moved_to
from loopkeeper_operator.state import Sessions

_REMEMBERED = 2000


class Directory:
    def __init__(self, sessions: Sessions) -> None:
        self.sessions = sessions
        self.account: str | None = None
        self._moved: defaultdict[WorkItem, set[str]] = defaultdict(set)
        self._remembered: OrderedDict[WorkItem, Journal] = OrderedDict()
        self._by_hand: dict[str, tuple[datetime, datetime]] = {}
        for session in sessions.objects.values():
            self._changed(Change.PUT, session, None)
        sessions.listeners.append(self._changed)

    def facts(self, event: Event, config: GitHubConfig) -> Facts:
        if isinstance(event, Renamed):
            return Facts(own=[s for s in self.sessions.objects.values() if event.old in repositories_of(s)])
        return Facts(
            own=self.of_item(event.item),
            sharing=self.sessions.linked_to(event.item),
            closed_by_it=[session for item in closed_by(event, config) for session in self.of_item(item)],
            remembered=self._remembered.get(event.item, Journal()),
            closed_by_hand=self._by_hand,
            account=self.account,
        )

    def of_item(self, item: WorkItem) -> list[Session]:
        own = self.sessions.of_item(item)
        moved = (self.sessions.objects[name] for name in self._moved.get(item, ()))
        return own + [session for session in moved if session.item != item]

    def remember(self, item: WorkItem, entry: Entry) -> None:
        """So that a start which comes after the close that followed it does not leave a session running."""
        if not (journal := self._remembered.get(item, Journal())).has(entry):
            self._keep(item, journal.plus(entry))

    def _keep(self, item: WorkItem, journal: Journal) -> None:
        self._remembered[item] = journal
        self._remembered.move_to_end(item)
        if len(self._remembered) > _REMEMBERED:
            self._remembered.popitem(last=False)

    def _changed(self, change: Change, session: Session, old: Session | None) -> None:
        if old and (item := moved_to(old)):
            self._moved[item].discard(old.name)
            if not self._moved[item]:
                del self._moved[item]
        if change is not Change.PUT:
            self._by_hand.pop(session.name, None)
            if entries := tuple(entry for entry in Journal.of(session).entries if not entry.pull):
                self._keep(moved_to(session) or session.item, Journal(entries))
            return
        if item := moved_to(session):
            self._moved[item].add(session.name)
        if old and old.running != session.running and Journal.of(old) == Journal.of(session):
            self._by_hand[session.name] = (old.status.closed_at or now(), now())


def closed_by(event: ItemEvent, config: GitHubConfig) -> list[WorkItem]:
    if not event.subject or not event.subject.is_pull:
        return []
    named = phrases.closed_by(event.item, event.subject.body or "")
    return [item for item in named if config.covers(item.owner, item.repo)]


def repositories_of(session: Session) -> set[WorkItem]:
    """Where its events come from. As in `Renamed`, a repository stands for its item number 1."""
    items = [moved_to(session) or session.item, *map(workitem.parse, session.spec.linked_items)]
    return {replace(item, number=1) for item in items if item.github_host}
