"""What the release has spent today, in UTC. It outlasts the sessions that spent it, and the operator."""

import asyncio
import contextlib
import heapq
from collections.abc import Callable
from typing import NamedTuple

import structlog
from pydantic import ValidationError

from loopkeeper_api.lease import short_id
from loopkeeper_api.meta import Model
from loopkeeper_api.names import directory_name
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import CONFIG_MAPS, Kube, KubeError
from loopkeeper_api.runtime.store import Change, Store
from loopkeeper_api.session import Session
from loopkeeper_operator import metrics

log = structlog.get_logger()

NAME, _KEY = "loopkeeper-spending", "day"
_SAVE_EVERY = 10
_MOST_SAVED = 15_000  # a ConfigMap holds 1 MiB. The smallest amounts are left out, and their sessions still have them.


class _Spent(NamedTuple):
    dollars: float
    source: str  # the resource and claim that reported it


class _Day(Model):
    date: str
    items: dict[str, _Spent] = {}  # by item, since a new resource for one goes on with its directory's count
    lost: float = 0  # what was counted in directories that are gone


class Spending:
    """`listeners` are called when the total has changed."""

    def __init__(self, kube: Kube, clock: Clock) -> None:
        self.listeners: list[Callable[[], None]] = []
        self.loaded = asyncio.Event()
        self._kube, self._clock = kube, clock
        self._date, self._items, self._lost, self._total = self._today(), dict[str, _Spent](), 0.0, 0.0
        self._unsaved = False
        self._save_soon = asyncio.Event()

    @property
    def today(self) -> float:
        return round(self._total, 6) if self._date == self._today() else 0

    def follow(self, sessions: Store[Session]) -> None:
        for session in sessions.objects.values():
            self._session_changed(Change.PUT, session, None)
        sessions.listeners.append(self._session_changed)

    def _session_changed(self, change: Change, session: Session, old: Session | None) -> None:
        seen = session.observed
        day = seen.usage.day if seen and seen.usage else None
        if not day or day.date != self._today():
            return
        if day.date != self._date:
            self._date, self._items, self._lost, self._total = day.date, {}, 0, 0
        key = short_id(directory_name(session.item))
        new = _Spent(round(day.cost_usd, 6), f"{session.metadata.uid[-6:]}/{session.status.claim}")
        if (known := self._items.get(key, _Spent(0, ""))) != new:
            counts_afresh = new.source != known.source and new.dollars < known.dollars
            added = new.dollars if counts_afresh else new.dollars - known.dollars
            self._lost += known.dollars if counts_afresh else 0
            self._items[key], self._total, self._unsaved = new, self._total + added, True
            if old:  # otherwise it was spent before we started
                metrics.COST.labels(session.status.profile or "").inc(max(added, 0))
            for listener in self.listeners:
                listener()
        if change is not Change.PUT:
            self._save_soon.set()

    async def run(self) -> None:
        while not self.loaded.is_set():
            try:
                await self.load()
            except KubeError as error:
                log.warning("spending.not_loaded", error=str(error))
                await asyncio.sleep(1)
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._save_soon.wait(), _SAVE_EVERY)
            self._save_soon.clear()
            try:
                await self.save()
            except KubeError as error:
                log.warning("spending.not_saved", error=str(error))
            await asyncio.sleep(1)

    async def load(self) -> None:
        """Before `follow`."""
        stored = (await self._kube.get(CONFIG_MAPS, NAME) or {}).get("data", {}).get(_KEY)
        try:
            if stored:
                day = _Day.model_validate_json(stored)
                self._date, self._items, self._lost = day.date, day.items, day.lost
                self._total = day.lost + sum(spent.dollars for spent in day.items.values())
        except ValidationError:
            log.error("spending.unreadable", message="what deleted sessions spent today is not counted")
        self.loaded.set()

    async def save(self) -> None:
        if not self._unsaved:
            return
        self._unsaved = False
        largest = dict(heapq.nlargest(_MOST_SAVED, self._items.items(), key=lambda entry: entry[1].dollars))
        data = {_KEY: _Day(date=self._date, items=largest, lost=self._lost).model_dump_json()}
        try:
            try:
                await self._kube.patch(CONFIG_MAPS, NAME, {"data": data})
            except KubeError as error:
                if error.status != 404:
                    raise
                await self._kube.create(CONFIG_MAPS, {"metadata": {"name": NAME}, "data": data})
        except KubeError:
            self._unsaved = True
            raise

    def _today(self) -> str:
        return self._clock.now().date().isoformat()
