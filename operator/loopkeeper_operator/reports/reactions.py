"""Shows on a comment what became of it. Best effort: nothing waits for this, and a restart forgets the backlog."""

from collections import deque

import structlog

from loopkeeper_api.message import Message, MessagePhase
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.store import Change
from loopkeeper_api.session import Session
from loopkeeper_operator.forge_errors import ForgeError, RateLimited, Unavailable
from loopkeeper_operator.intake.journal import Journal
from loopkeeper_operator.intake.requests import is_held
from loopkeeper_operator.intake.steps import COMMENT, COMMENTED_AT
from loopkeeper_operator.reports.forge import Reaction
from loopkeeper_operator.reports.outbox import Outbox
from loopkeeper_operator.reports.pace import Priority
from loopkeeper_operator.reports.records import message_record

log = structlog.get_logger()

_GAP = 1.0
_DELAY = 0.2  # so as not to compete with the delivery
_BACKLOG = 100
_CROWDED = 10  # with more than this waiting, only endings are shown
_ATTEMPTS = 3
_HOUR = 3600

_ENDINGS = {MessagePhase.DELIVERED: Reaction.DELIVERED, MessagePhase.FAILED: Reaction.FAILED}
_NEEDLESS = ("Outdated", "Repeated")  # it failed because the agent has no use for it


def earned(message: Message) -> list[Reaction]:
    """So far. A command that is not carried out gets a comment instead."""
    if message_record(message).obeyed:
        return [Reaction.OBEYED]
    if is_held(message):
        return []
    ending = None if message.status.reason in _NEEDLESS else _ENDINGS.get(message.status.phase)
    return [Reaction.SEEN, ending] if ending else [Reaction.SEEN]


class Reactor:
    def __init__(self, outbox: Outbox, config: LiveConfig) -> None:
        self._outbox, self._config = outbox, config
        self._backlog: deque[tuple[str, Reaction, int]] = deque(maxlen=_BACKLOG)  # with the attempts that are left
        self._next = 0.0

    def message_changed(self, change: Change, message: Message, old: Message | None) -> None:
        if change is Change.PUT and (comment := _comment_of(message)):
            had = earned(old) if old else []
            for reaction in earned(message):
                if reaction not in had:
                    self._add(comment, reaction)

    def session_changed(self, change: Change, session: Session, old: Session | None) -> None:
        if change is not Change.PUT or (old and old.metadata.annotations == session.metadata.annotations):
            return
        known = Journal.of(old).entries if old else ()
        for entry in Journal.of(session).entries:
            # A resource that was restored or made anew brings old entries with it.
            if entry.comment and entry not in known and (old or self._outbox.clock.seconds_left(entry.at, _HOUR) > 0):
                self._add(entry.comment, Reaction.OBEYED)

    def _add(self, comment: str, reaction: Reaction) -> None:
        if self._is_wanted(comment):
            self._backlog.append((comment, reaction, _ATTEMPTS))
            self._outbox.put("reactions", Priority.REACTION, self._react, _DELAY)

    def _is_wanted(self, comment: str) -> bool:
        return self._config.current.reactions.enabled and self._outbox.forge.can_react(comment)

    async def _react(self) -> float | None:
        clock, pause = self._outbox.clock, _GAP
        if (wait := self._next - clock.monotonic()) > 0:
            return wait
        if not self._backlog:
            return None
        comment, reaction, attempts = self._backlog.popleft()
        if not self._is_wanted(comment) or (reaction is Reaction.SEEN and len(self._backlog) > _CROWDED):
            return 0
        try:
            await self._outbox.write(self._outbox.forge.react(comment, reaction))
        except ForgeError as error:
            log.warning("reaction.failed", comment=comment, error=str(error))
            pause = error.retry_after if isinstance(error, RateLimited) else _GAP
            if isinstance(error, Unavailable) and attempts > 1:
                self._backlog.appendleft((comment, reaction, attempts - 1))
        self._next = clock.monotonic() + pause
        return pause if self._backlog else None


def _comment_of(message: Message) -> str | None:
    """Not for a message that is much newer than its comment: one restored from a backup has had its reactions."""
    notes, stored = message.metadata.annotations, message.metadata.creation_timestamp.timestamp()
    written = notes.get(COMMENTED_AT, "")
    return notes.get(COMMENT) if written.isdecimal() and stored - float(written) < _HOUR else None
