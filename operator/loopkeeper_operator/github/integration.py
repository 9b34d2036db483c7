"""The operator's GitHub side, behind one object."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from loopkeeper_api.session import Session
from loopkeeper_operator.github.announcement import Announcement
from loopkeeper_operator.github.announcer import Announcer
from loopkeeper_operator.github.client import GitHub
from loopkeeper_operator.github.input_label import InputLabel
from loopkeeper_operator.github.poller import Poller
from loopkeeper_operator.github.reactions import Reactor
from loopkeeper_operator.state import OperatorState

__all__ = ["Announcement", "GitHubIntegration"]

log = structlog.get_logger()

_CREDENTIALS_POLL = 2
_RESTART_DELAY = 5


class GitHubIntegration:
    def __init__(self, state: OperatorState, wake: Callable[[str], None]) -> None:
        self._state = state
        self._github = GitHub()
        self._announcer = Announcer(state, self._github, wake)
        self._poller, self._label = Poller(state, self._github), InputLabel(state, self._github)
        self._reactor = Reactor(state, self._github)
        self._github.configure(state.config.current.github.api)
        state.config.listeners.append(lambda: self._configure(config_changed=True))

    def announcement(self, session: Session) -> Announcement:
        """What the status should say. If a comment is due, it is posted in the background and `wake` is called."""
        return self._announcer.answer(session)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_keep_running(self._follow_credentials))
                for part in (self._announcer, self._poller, self._reactor, self._label):
                    tasks.create_task(_keep_running(part.run))
        finally:
            await self._github.close()

    def _configure(self, config_changed: bool = False) -> None:
        if credentials_changed := self._github.configure(self._state.config.current.github.api):
            self._announcer.credentials_changed()
        if credentials_changed or config_changed:
            self._poller.reconfigured()
            self._label.reconfigured()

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
