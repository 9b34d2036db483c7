"""Deleting the directories of sessions that are long gone, after saving any work that is only there."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

import structlog

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.host.client import HostClient, HostError
from loopkeeper_agent.session.history import History
from loopkeeper_agent.session.record import Record
from loopkeeper_agent.session.reporter import Report
from loopkeeper_agent.workspace import caches
from loopkeeper_agent.workspace.saving import SaveFailed, save_work
from loopkeeper_api.config import Config
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.session import Cause, Session

log = structlog.get_logger()

_CHECK_CACHES_EVERY = 600


async def scan(config: LiveConfig, wake_unclaimed: Callable[[], Awaitable[None]], clock: Clock) -> None:
    """Now and then, have each stored item that has no resource see whether its time is up."""
    scanned = 0.0
    while True:
        await asyncio.sleep(1)
        keep = config.current.retention.delete_after
        if keep != NEVER and clock.monotonic() >= scanned + min(keep, 3600):
            try:
                await wake_unclaimed()
                scanned = clock.monotonic()
            except HostError as error:
                log.debug("retention.postponed", error=str(error))


async def limit_caches(host: HostClient, node: str, config: LiveConfig) -> None:
    while True:
        await asyncio.sleep(_CHECK_CACHES_EVERY)
        try:
            await caches.trim_all(host, node, config.current.workspace.max_cache_size)
        except HostError as error:
            log.warning("cache.not_checked", error=str(error))


class Retention:
    """The operator deletes an expired resource only once the work is saved, so that a failure has a place to show."""

    def __init__(self, place: Place, history: History, clock: Clock) -> None:
        self._place, self._history, self._clock = place, history, clock
        self._saved_for: float | None = None  # the time of the closing
        self._failure: Cause | None = None
        self._failures, self._retry_at = 0, 0.0

    async def save_if_expired(self, session: Session, record: Record, config: Config, report: Report) -> Report:
        """The report, with how the saving went."""
        if session.running or not (session.status.closed_at and record.closed_at and report.observed):
            return report
        if (left := self._clock.seconds_left(session.status.closed_at, config.retention.delete_after)) > 0:
            return replace(report, again=min(report.again, left))
        if self._saved_for != record.closed_at and self._clock.monotonic() >= self._retry_at:
            await self._save(record.closed_at, config)
        if self._saved_for == record.closed_at:
            return replace(report, observed=report.observed.model_copy(update={"saved": True}))
        observed = report.observed.model_copy(update={"problem": self._failure})
        return Report(observed, min(report.again, max(self._retry_at - self._clock.monotonic(), 0)))

    async def delete_if_expired(self, record: Record, config: Config) -> None:
        """For an item that has no resource here. After a failure, the next scan tries again."""
        closed_at = record.closed_at or NEVER
        if record.resource or not record.cleared or self._clock.time() < closed_at + config.retention.delete_after:
            return
        archive = await self._save(closed_at, config)  # again: the harness may have run on since the first time
        if not self._failure:
            await self._place.host.remove(self._place.dir.root)
            log.info("session.deleted", work_item=record.work_item, tmux_target=None, saved_work=archive)

    async def _save(self, closed_at: float, config: Config) -> str | None:
        try:
            archive = await save_work(self._place, closed_at)
        except SaveFailed as error:
            if not self._failure:
                log.warning("session.save_failed", directory=self._place.dir.root.name)
                await self._history.note("session.save_failed", str(error), warning=True)
            self._failure, self._failures = Cause(reason="SaveFailed", message=str(error)), self._failures + 1
            self._retry_at = self._clock.monotonic() + min(2 ** min(self._failures, 12), config.backoff.max)
            return None
        self._saved_for, self._failure, self._failures = closed_at, None, 0
        return str(archive) if archive else None
