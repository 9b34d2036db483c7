"""What each of a session's messages should say now: its number, its node, its phase. Pure."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from loopkeeper_api import labels
from loopkeeper_api.config import Config
from loopkeeper_api.message import MAX_WAITING, Message, MessagePhase, MessageStatus, Progress
from loopkeeper_api.meta import find_condition, seconds_left
from loopkeeper_api.quantities import format_duration
from loopkeeper_api.session import Phase, Session

_HOUR = 3600


def _pending(reason: str, message: str) -> Progress:
    return Progress(reason=reason, message=message)


def _failed(reason: str, message: str) -> Progress:
    return Progress(phase=MessagePhase.FAILED, reason=reason, message=message)


def _accepted(message: Message) -> tuple[float, datetime, int]:
    """Until we first write to a message, its version is its place in the API server's commit order."""
    return message.status.sequence or math.inf, message.metadata.creation_timestamp, message.version


def _counted(message: Message) -> bool:
    return message.metadata.labels.get(labels.SOURCE) == "github"


@dataclass
class Sequencer:
    """One pass over one session's messages."""

    name: str
    session: Session | None
    messages: list[Message]
    config: Config
    now: datetime
    last: int = 0  # the highest number given out
    again: float = math.inf  # seconds until the mere passing of time changes something
    _released: list[datetime] = field(default_factory=list)  # in the last hour, of those that count
    _limited: bool = False

    def statuses(self) -> Iterator[tuple[Message, MessageStatus]]:
        """For each message that may need a write, in order. Write them in that order."""
        given = [m.status.sequence or 0 for m in self.messages]
        self.last = max([*given, (self.session and self.session.status.last_sequence) or 0])
        times = (m.status.released_at for m in self.messages if _counted(m))
        self._released = sorted(time for time in times if time and seconds_left(time, _HOUR) > 0)
        waiting = 0
        for message in sorted(filter(_unsettled, self.messages), key=_accepted):
            status = message.status
            if message.finished and status.observed:
                status = self._with(status, status.observed)
            elif not status.sequence and waiting >= MAX_WAITING:
                full = f"{MAX_WAITING} messages wait for {self.name} already; send it again when they have gone"
                status = self._with(status, _failed("TooManyWaiting", full))
            else:
                if not status.sequence:
                    self.last += 1
                    status = status.model_copy(update={"sequence": self.last})
                status = self._route(message, status)
            waiting += not status.phase.finished
            yield message, status

    def _route(self, message: Message, status: MessageStatus) -> MessageStatus:
        session = self.session
        if not session:
            return self._with(status, self._without_session(message))
        node = session.status.node_name
        # Once a node has had it, only that node's agent can tell whether it arrived before the close.
        if not session.running and not (node and status.node_name):
            return self._with(status, _failed("SessionClosed", f"{self.name} is {session.spec.state}"))
        if not node:
            scheduled = find_condition(session.status.conditions, "Scheduled")
            why = scheduled.message if scheduled else "it is being placed"
            return self._with(status, _pending("Unscheduled", f"the session has no node: {why}"))
        if not status.released_at and self._over_limit(message):
            limit = self.config.github.max_messages_per_hour
            return self._with(status, _pending("RateLimited", f"over github.maxMessagesPerHour ({limit})"))
        if (status.node_name, status.session_uid) != (node, session.metadata.uid):
            status = status.model_copy(
                update={
                    "node_name": node,
                    "session_generation": session.metadata.generation,
                    "released_at": status.released_at or self.now,
                    "observed": None,
                }
            )
        return self._with(status, self._on_its_way(session, status.observed))

    def _without_session(self, message: Message) -> Progress:
        if message.status.session_uid:
            return _failed("SessionDeleted", f"{self.name} was deleted first")
        patience = self.config.messages.wait_for_session
        if (left := seconds_left(message.metadata.creation_timestamp, patience)) <= 0:
            return _failed("SessionNotFound", f"no WorkItemSession {self.name} after {format_duration(patience)}")
        self.again = min(self.again, left)
        return _pending("NoSession", f"there is no WorkItemSession {self.name} yet")

    def _over_limit(self, message: Message) -> bool:
        """Once one is held, so is every later one: the order stands."""
        limit = self.config.github.max_messages_per_hour
        if not self._limited and _counted(message):
            self._limited = len(self._released) >= limit
            if self._limited:
                self.again = min(self.again, seconds_left(self._released[-limit], _HOUR))
            else:
                self._released.append(self.now)
        return self._limited

    @staticmethod
    def _on_its_way(session: Session, seen: Progress | None) -> Progress:
        if seen and seen.phase is MessagePhase.SENT:
            return seen
        if session.spec.paused:
            return _pending("Paused", "the session is paused")
        if session.status.phase is Phase.UNKNOWN:
            return _pending("SessionUnknown", "the session's node or its tmux does not answer")
        return seen or _pending("Queued", "waiting for its turn")

    def _with(self, status: MessageStatus, progress: Progress) -> MessageStatus:
        return status.model_copy(
            update={
                **{name: getattr(progress, name) for name in Progress.model_fields},
                "finished_at": self.now if progress.phase.finished else None,
                # One that outlives its session stays to be seen, until it is pruned.
                "session_uid": self.session.metadata.uid if self.session else None,
            }
        )


def _unsettled(message: Message) -> bool:
    """A receipt that comes after we gave a message up still counts."""
    status, seen = message.status, message.status.observed
    if seen and seen.phase is MessagePhase.DELIVERED:
        return (status.phase, status.reason) != (seen.phase, seen.reason)
    return not status.phase.finished
