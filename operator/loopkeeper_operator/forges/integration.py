"""All that the operator does with the forges, behind one object."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

import structlog

from loopkeeper_api.message import Message
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.kube import Kube
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.program import until_one_ends
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.workitem import GITEA, GITHUB
from loopkeeper_operator.forges.gitea.accounts import GiteaAccounts
from loopkeeper_operator.forges.gitea.client import Gitea
from loopkeeper_operator.forges.gitea.poller import GiteaPoller
from loopkeeper_operator.forges.gitea.reading import GiteaReader
from loopkeeper_operator.forges.gitea.source import GiteaSource
from loopkeeper_operator.forges.gitea.writing import GiteaWriter
from loopkeeper_operator.forges.github.accounts import GitHubAccounts
from loopkeeper_operator.forges.github.client import GitHub
from loopkeeper_operator.forges.github.reading import GitHubReader
from loopkeeper_operator.forges.github.source import GitHubSource
from loopkeeper_operator.forges.github.writing import GitHubWriter
from loopkeeper_operator.forges.polling.poller import Pollable, Poller
from loopkeeper_operator.intake.dispatch import Dispatcher
from loopkeeper_operator.intake.facts import FactFinder
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.intake.lookups import Briefers, MessageLookUps, PromptLookUps
from loopkeeper_operator.intake.refreshing import Refresher
from loopkeeper_operator.reports.forge import Forge
from loopkeeper_operator.reports.outbox import Outbox
from loopkeeper_operator.reports.reporter import Reporter

log = structlog.get_logger()

_CREDENTIALS_POLL = 2
_RESTART_DELAY = 5


def connect_github(config: LiveConfig, sessions: Sessions, clock: Clock) -> tuple[Pollable, Forge]:
    source = GitHubSource(client := GitHub(), clock)
    reader = partial(GitHubReader, client, source, sessions)
    return Pollable(client, source, GitHubAccounts(client, clock), reader), GitHubWriter(client, config)


def connect_gitea(config: LiveConfig, sessions: Sessions, clock: Clock) -> tuple[Pollable, Forge]:
    source = GiteaSource(client := Gitea(), clock)
    reader = partial(GiteaReader, client, source, sessions)
    return Pollable(client, source, GiteaAccounts(client, config, clock), reader), GiteaWriter(client, source, config)


FORGES = {GITHUB: (connect_github, Poller), GITEA: (connect_gitea, GiteaPoller)}


class Forges:
    def __init__(
        self,
        kube: Kube,
        sessions: Sessions,
        messages: Store[Message],
        config: LiveConfig,
        events: Recorder,
        clock: Clock,
    ) -> None:
        self._config, self._finder = config, FactFinder(kube, sessions, clock)
        self._forges: dict[str, Pollable] = {}
        self._pollers: dict[str, Poller] = {}
        outboxes = []
        for provider, (connect, poller) in FORGES.items():
            forge, writer = connect(config, sessions, clock)
            forge.client.configure(config.current.section(provider).api)
            self._forges[provider], self._pollers[provider] = forge, poller(kube, config, forge, self._finder, clock)
            outboxes.append(Outbox(writer, clock))
        self._reporter = Reporter(outboxes, kube, sessions, messages, config, events)
        self.announcement, self.on_announcement = self._reporter.announcement, self._reporter.on_announcement

        sources = {provider: forge.source for provider, forge in self._forges.items()}
        dispatcher, briefers = Dispatcher(kube, config, self._finder, clock), Briefers(sources, config, self._finder)
        self._refresher = Refresher(kube, config, sessions, sources, dispatcher)
        self._look_ups = (MessageLookUps(kube, messages, briefers), PromptLookUps(kube, sessions, briefers, dispatcher))
        config.listeners.append(lambda: self._configure(config_changed=True))

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for part in (self._follow_credentials, self._reporter.run, self._listen):
                    tasks.create_task(_keep_running(part))
        finally:
            for forge in self._forges.values():
                await forge.client.close()

    async def _listen(self) -> None:
        async def when_ready() -> None:
            await self._finder.wait_ready()
            polls = (poller.run() for poller in self._pollers.values())
            await until_one_ends(*polls, self._refresher.run(), *(part.run() for part in self._look_ups))

        await until_one_ends(self._finder.follow(), when_ready())

    def _configure(self, config_changed: bool = False) -> None:
        changed = config_changed
        for provider, forge in self._forges.items():
            if credentials_changed := forge.client.configure(self._config.current.section(provider).api):
                self._reporter.credentials_changed(provider)
            if credentials_changed or config_changed:
                self._pollers[provider].reconfigured()
                changed = True
        if changed:
            self._refresher.catch_up()
            self._reporter.reconsider()

    async def _follow_credentials(self) -> None:
        while True:
            await asyncio.sleep(_CREDENTIALS_POLL)
            self._configure()


async def _keep_running(part: Callable[[], Awaitable[None]]) -> None:
    """Sessions must go on whatever happens here."""
    while True:
        try:
            await part()
        except Exception:
            log.exception("forges.crashed", part=part.__qualname__)
        await asyncio.sleep(_RESTART_DELAY)
