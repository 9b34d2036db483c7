"""Shows on a comment what became of it. Best effort: nothing waits for this, and a restart forgets the backlog."""

import asyncio
import re
import time
from collections import deque
from enum import StrEnum

import structlog

from loopkeeper_api.message import Message, MessagePhase
from loopkeeper_api.meta import seconds_left
from loopkeeper_api.runtime.store import Change
from loopkeeper_api.session import Session
from loopkeeper_operator.github.client import GitHub
from loopkeeper_operator.github.errors import GitHubError, RateLimited, Unavailable
from loopkeeper_operator.github.journal import Journal
from loopkeeper_operator.github.steps import COMMENT, COMMENTED_AT
from loopkeeper_operator.state import OperatorState

log = structlog.get_logger()

# GitHub asks for a second between writes, and allows 500 an hour. The rest are for announcements and labels.
_PACE = 1.0
_PER_HOUR = 300
_DELAY = 0.2  # so as not to compete with the delivery
_BACKLOG = 100
_CROWDED = 10  # with more than this waiting, only endings are shown
_ATTEMPTS = 3
_HOUR = 3600
# Whoever can write a resource can write its annotations.
_COMMENT_PATH = re.compile(r"(\w[\w.-]*)/(?!\.\.?/)([\w.-]+)/(?:issues|pulls)/comments/[0-9]+", re.ASCII)


class Reaction(StrEnum):
    SEEN = "eyes"
    DELIVERED = "rocket"
    FAILED = "confused"
    OBEYED = "+1"


_ENDINGS = {MessagePhase.DELIVERED: Reaction.DELIVERED, MessagePhase.FAILED: Reaction.FAILED}


class Reactor:
    def __init__(self, state: OperatorState, github: GitHub) -> None:
        self._state, self._github = state, github
        self._backlog: deque[tuple[str, Reaction]] = deque(maxlen=_BACKLOG)
        self._sent: deque[float] = deque(maxlen=_PER_HOUR)
        self._waiting = asyncio.Event()
        state.messages.listeners.append(self._message_changed)
        state.sessions.listeners.append(self._session_changed)

    async def run(self) -> None:
        while True:
            await self._waiting.wait()
            await asyncio.sleep(_DELAY)
            while self._backlog:
                path, reaction = self._backlog.popleft()
                if reaction is not Reaction.SEEN or len(self._backlog) <= _CROWDED:
                    await self._react(path, reaction)
            self._waiting.clear()

    def _message_changed(self, change: Change, message: Message, old: Message | None) -> None:
        if change is Change.PUT and (path := _comment_of(message)):
            if old is None:
                self._add(path, Reaction.SEEN)
            if (ending := _ENDINGS.get(message.status.phase)) and not (
                old and old.status.phase is message.status.phase
            ):
                self._add(path, ending)

    def _session_changed(self, change: Change, session: Session, old: Session | None) -> None:
        if change is not Change.PUT or (old and old.metadata.annotations == session.metadata.annotations):
            return
        known = Journal.of(old).entries if old else ()
        for entry in Journal.of(session).entries:
            # A resource that was restored or made anew brings old entries with it.
            if entry.comment and entry not in known and (old or seconds_left(entry.at, _HOUR) > 0):
                self._add(entry.comment, Reaction.OBEYED)

    def _add(self, path: str, reaction: Reaction) -> None:
        if self._is_wanted(path):
            self._backlog.append((path, reaction))
            self._waiting.set()

    def _is_wanted(self, path: str) -> bool:
        config, found = self._state.config.current, _COMMENT_PATH.fullmatch(path)
        possible = config.reactions.enabled and self._github.credentials is not None
        return possible and found is not None and config.github.covers(found[1], found[2])

    async def _react(self, path: str, reaction: Reaction) -> None:
        """GitHub keeps one reaction of a kind for each account, so a repeat does no harm."""
        for _ in range(_ATTEMPTS):
            spent = len(self._sent) == _PER_HOUR and self._sent[0] > time.monotonic() - _HOUR
            if spent or not self._is_wanted(path):
                return
            self._sent.append(time.monotonic())
            try:
                await self._github.send(
                    path.partition("/")[0], "POST", f"/repos/{path}/reactions", {"content": reaction}
                )
            except GitHubError as error:
                log.warning("reaction.failed", comment=path, error=str(error))
                await asyncio.sleep(error.retry_after if isinstance(error, RateLimited) else _PACE)
                if isinstance(error, Unavailable):
                    continue
            else:
                await asyncio.sleep(_PACE)
            return


def _comment_of(message: Message) -> str | None:
    """Not for a message that is much newer than its comment: one restored from a backup has had its reactions."""
    notes, stored = message.metadata.annotations, message.metadata.creation_timestamp.timestamp()
    written = notes.get(COMMENTED_AT, "")
    return notes.get(COMMENT) if written.isdecimal() and stored - float(written) < _HOUR else None
