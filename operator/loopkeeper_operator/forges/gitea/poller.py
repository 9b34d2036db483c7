"""Polls Gitea's repositories in turn, and each one at once when a webhook has hinted at it."""

import asyncio
import contextlib
from typing import Any

import structlog

from loopkeeper_api.forge_config import ForgeConfig
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import Kube, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.program import until_one_ends
from loopkeeper_operator.forge_errors import ForgeError, Unavailable
from loopkeeper_operator.forges.gitea import hints
from loopkeeper_operator.forges.gitea.hints import Hint
from loopkeeper_operator.forges.objects import Repository
from loopkeeper_operator.forges.polling.poller import Pollable, Poller
from loopkeeper_operator.forges.polling.position import Access
from loopkeeper_operator.intake.facts import FactFinder
from loopkeeper_operator.intake.shared_map import SharedMap

log = structlog.get_logger()

_RETRY = 2.0


class GiteaPoller(Poller):
    def __init__(self, kube: Kube, config: LiveConfig, forge: Pollable, finder: FactFinder, clock: Clock) -> None:
        super().__init__(kube, config, forge, finder, clock)
        self._hints, self._seen = SharedMap(kube, hints.HINTS), dict[str, str]()
        self._due: dict[Hint, float] = {}  # from when on
        self._woken = asyncio.Event()
        self._hints.listeners.append(self._hinted)

    async def run(self) -> None:
        await until_one_ends(self._hints.follow(), super().run())

    def reconfigured(self) -> None:
        super().reconfigured()
        self._woken.set()

    def _reads_events(self, config: ForgeConfig) -> bool:
        return True

    def _hinted(self, *_: Any) -> None:
        for hint in hints.new_hints(self._hints.data, self._seen):
            self._ask(hint, 0)
        self._seen = self._hints.data

    def _ask(self, hint: Hint, seconds: float) -> None:
        if seconds != NEVER:
            self._due[hint] = min(self._due.get(hint, NEVER), self._clock.monotonic() + seconds)
            self._woken.set()

    async def _round(self, config: ForgeConfig) -> list[Access]:
        if config.netloc:  # this also makes the ConfigMap, which a receiver may not
            await self._hints.write(dict.fromkeys(hints.expired(self._hints.data, self._clock.time())))
        return await super()._round(config)

    async def _poll(self, repository: Repository, begin: float, config: ForgeConfig, *, whole: bool = True) -> float:
        again = await super()._poll(repository, begin, config, whole=whole)
        self._ask(Hint(repository.full_name.lower(), whole=True), again)
        return again

    async def _rest(self, seconds: float) -> None:
        end = self._clock.monotonic() + seconds
        while not self._changed.is_set() and (now := self._clock.monotonic()) < end:
            self._woken.clear()
            hint = min(self._due, key=self._due.__getitem__, default=None)
            if hint and self._due[hint] <= now:
                del self._due[hint]
                if not await self._follow(hint):
                    return
                continue
            wait = min([end, *self._due.values()]) - now
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), None if wait == NEVER else wait)

    async def _follow(self, hint: Hint) -> bool:
        """False if it takes a round: to find a new repository, or to report a fault."""
        known = (polled.repository for polled in self._polled.values())
        if not (repository := next((each for each in known if each.full_name.lower() == hint.repository), None)):
            return False
        try:
            await self._poll(repository, self._clock.time(), self._section, whole=hint.whole)
        except (Unavailable, KubeError) as error:
            log.warning("poll.failed", subject=hint.repository, error=str(error))
            self._ask(hint, _RETRY)
        except (ForgeError, ValueError):
            return False
        return True
