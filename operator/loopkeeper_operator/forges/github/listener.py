"""All that the operator reads from GitHub, behind one object."""

from loopkeeper_api.message import Message
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import Kube
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.program import until_one_ends
from loopkeeper_api.runtime.store import Store
from loopkeeper_operator.forges.github.client import GitHub
from loopkeeper_operator.forges.github.poller import Poller
from loopkeeper_operator.forges.github.source import GitHubSource
from loopkeeper_operator.intake.dispatch import Dispatcher
from loopkeeper_operator.intake.facts import FactFinder
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.intake.lookups import Briefers, MessageLookUps, PromptLookUps
from loopkeeper_operator.intake.refreshing import Refresher


class Listener:
    def __init__(
        self, kube: Kube, config: LiveConfig, sessions: Sessions, messages: Store[Message], github: GitHub, clock: Clock
    ) -> None:
        self._finder, self._source = FactFinder(kube, sessions, clock), GitHubSource(github, clock)
        dispatcher, briefers = (
            Dispatcher(kube, config, self._finder, clock),
            Briefers(self._source, config, self._finder),
        )
        self._poller = Poller(kube, config, github, self._source, self._finder, clock)
        self._refresher = Refresher(kube, config, sessions, self._source, dispatcher)
        self._look_ups = (MessageLookUps(kube, messages, briefers), PromptLookUps(kube, sessions, briefers, dispatcher))

    def reconfigured(self) -> None:
        """Call it when the config or the credentials have changed."""
        self._source.reconfigured()
        self._poller.reconfigured()
        self._refresher.catch_up()

    async def run(self) -> None:
        await until_one_ends(self._finder.follow(), self._when_ready())

    async def _when_ready(self) -> None:
        await self._finder.wait_ready()
        await until_one_ends(*(part.run() for part in (self._poller, self._refresher, *self._look_ups)))
