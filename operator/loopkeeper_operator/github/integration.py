"""The operator's GitHub side, behind one object."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from loopkeeper_api.session import Session
from loopkeeper_operator.github.announcement import Announcement
from loopkeeper_operator.github.announcer import Announcer
from loopkeeper_operator.github.client import GitHub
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
        self._github.configure(state.config.current.github.api)
        state.config.listeners.append(self._configure)

    def announcement(self, session: Session) -> Announcement:
        """What the status should say. If a comment is due, it is posted in the background and `wake` is called."""
        return self._announcer.answer(session)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for part in (self._follow_credentials, self._announcer.run):
                    tasks.create_task(_keep_running(part))
        finally:
            await self._github.close()

    def _configure(self) -> None:
        if self._github.configure(self._state.config.current.github.api):
            self._announcer.credentials_changed()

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
