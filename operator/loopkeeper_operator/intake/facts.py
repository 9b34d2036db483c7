"""What routing is told about the cluster, and gathering that from the caches."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from loopkeeper_api.config import Config
from loopkeeper_api.forge_config import ForgeConfig
from loopkeeper_api.labels import POLLER_MAPS
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import Kube
from loopkeeper_api.runtime.store import Change, Store
from loopkeeper_api.session import Session, holder
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.intake import history, phrases
from loopkeeper_operator.intake.audience import MEMBERS, Audience
from loopkeeper_operator.intake.events import Event, ItemEvent, Pushed, Renamed
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.intake.journal import Journal
from loopkeeper_operator.intake.shared_map import SharedMap

ACCOUNT = "account"  # in a poller's ConfigMap, the key for the operator's own login


@dataclass(frozen=True)
class Facts:
    """About one event's item."""

    audience: Audience
    own: list[Session] = field(default_factory=list)  # for a rename or a push: all of the repository's
    sharing: list[Session] = field(default_factory=list)  # those that have it among their linked items
    closed_by_it: list[Session] = field(default_factory=list)  # of the issues that it says it closes
    on_its_branch: list[Session] = field(default_factory=list)  # those whose own branch it proposes
    history: Journal = field(default_factory=Journal)
    changed_by_hand: Mapping[str, datetime] = field(default_factory=dict)  # when spec.state last was, by resource

    @property
    def session(self) -> Session | None:
        """The item's own."""
        return _foremost(self.own)

    @property
    def recipient(self) -> Session | None:
        """The session that gets the item's comments."""
        own, shared = self.session, _foremost(self.sharing)
        return shared if shared and not (own and (own.running or not shared.running)) else own


def _foremost(sessions: list[Session]) -> Session | None:
    return holder([session for session in sessions if session.running] or sessions)


def closed_by(event: ItemEvent, config: ForgeConfig) -> list[WorkItem]:
    if not event.subject or not event.subject.pull:
        return []
    return [item for item in phrases.closed_by(event.item, event.subject.body) if config.lists(item)]


class FactFinder:
    def __init__(self, kube: Kube, sessions: Sessions, clock: Clock) -> None:
        self.sessions, self._clock = sessions, clock
        self.members = SharedMap(kube, MEMBERS)
        self._pollers = {provider: SharedMap(kube, name) for provider, name in POLLER_MAPS.items()}
        starts = SharedMap(kube, history.NAME)
        self.history = history.History(starts, clock)
        self._maps = (self.members, *self._pollers.values(), starts)
        self._stores: list[Store[Any]] = [sessions, *self._maps]
        self._changed_by_hand: dict[str, datetime] = {}
        sessions.listeners.append(self._session_changed)

    async def follow(self) -> None:
        await asyncio.gather(*(each.follow() for each in self._maps))

    @property
    def ready(self) -> bool:
        return all(each.synced.is_set() for each in self._stores)

    async def wait_ready(self) -> None:
        for each in self._stores:
            await each.synced.wait()

    async def refresh_account(self, provider: str) -> None:
        await self._pollers[provider].reread()

    def audience(self, config: ForgeConfig) -> Audience:
        account = self._pollers[config.provider].data.get(ACCOUNT)
        return Audience(config, self._clock.now(), account, self.members.data.get)

    def about(self, event: Event, config: Config) -> Facts:
        forge = config.forge(event.old if isinstance(event, Renamed) else event.item)
        sessions, audience = self.sessions, self.audience(forge)
        if isinstance(event, Renamed | Pushed):
            return Facts(audience, own=sessions.in_repository(event.old if isinstance(event, Renamed) else event.item))
        head = event.subject.head if event.subject else None
        own_branch = head.branch if head and not head.in_fork and not head.is_default else None
        return Facts(
            audience,
            own=sessions.following(event.item),
            sharing=sessions.linked_to(event.item),
            closed_by_it=[session for item in closed_by(event, forge) for session in sessions.following(item)],
            on_its_branch=sessions.on_branch(event.item, own_branch) if own_branch else [],
            history=self.history.of(event.item),
            changed_by_hand=self._changed_by_hand,
        )

    def _session_changed(self, change: Change, session: Session, old: Session | None) -> None:
        if change is not Change.PUT:
            self._changed_by_hand.pop(session.name, None)
        elif old and old.running != session.running and Journal.of(old) == Journal.of(session):
            self._changed_by_hand[session.name] = self._clock.now()
