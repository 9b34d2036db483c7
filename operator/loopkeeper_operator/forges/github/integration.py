"""The operator's GitHub side, behind one object."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from loopkeeper_api.message import Message
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.kube import Kube
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Session
from loopkeeper_operator.forges.github.client import GitHub
from loopkeeper_operator.forges.github.listener import Listener
from loopkeeper_operator.forges.github.writing import GitHubWriter
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.reports.announcement import Announcement
from loopkeeper_operator.reports.outbox import Outbox
from loopkeeper_operator.reports.reporter import Reporter

log = structlog.get_logger()

_CREDENTIALS_POLL = 2
_RESTART_DELAY = 5


class GitHubIntegration:
    def __init__(
        self,
        kube: Kube,
        sessions: Sessions,
        messages: Store[Message],
        config: LiveConfig,
        events: Recorder,
        clock: Clock,
        wake: Callable[[str], None],
    ) -> None:
        self._config, self._github = config, GitHub()
        self._github.configure(config.current.github.api)
        outbox = Outbox(GitHubWriter(self._github, config), clock)
        self._reporter = Reporter(outbox, kube, sessions, messages, config, events)
        self._reporter.announcer.listeners.append(wake)
        self._listener = Listener(kube, config, sessions, messages, self._github, clock)
        config.listeners.append(lambda: self._configure(config_changed=True))

    def announcement(self, session: Session) -> Announcement:
        """What the status should say. When that changes and the session does not, `wake` is called."""
        return self._reporter.announcer.answer(session)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for part in (self._follow_credentials, self._reporter.run, self._listener.run):
                    tasks.create_task(_keep_running(part))
        finally:
            await self._github.close()

    def _configure(self, config_changed: bool = False) -> None:
        if credentials_changed := self._github.configure(self._config.current.github.api):
            self._reporter.credentials_changed()
        if credentials_changed or config_changed:
            self._listener.reconfigured()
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
            log.exception("github.crashed", part=part.__qualname__)
        await asyncio.sleep(_RESTART_DELAY)
