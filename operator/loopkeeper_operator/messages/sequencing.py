"""What each of a session's messages should say now: its number, its node, its phase. Pure."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from loopkeeper_api import labels
from loopkeeper_api.config import Config
from loopkeeper_api.message import MAX_WAITING, Message, MessagePhase, MessageStatus, Progress
from loopkeeper_api.meta import Json, find_condition
from loopkeeper_api.quantities import format_duration
from loopkeeper_api.session import Phase, Session
from loopkeeper_api.workitem import FORGE_NAMES
from loopkeeper_operator.intake.requests import is_held
from loopkeeper_operator.messages.holding import Holds, accepted, failed, pending

_HOUR = 3600


def _counted(message: Message) -> bool:
    return message.metadata.labels.get(labels.SOURCE) in FORGE_NAMES and not message.spec.answers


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
    carried: dict[str, list[str]] = field(default_factory=dict)  # by message: the keys of what goes along with it
    notices: list[Json] = field(default_factory=list)  # these two are to be stored before any status
    _released: list[datetime] = field(default_factory=list)  # in the last hour, of those that count
    _limited: bool = False

    def statuses(self) -> Iterator[tuple[Message, MessageStatus]]:
        """For each message that may need a write, in order. Write them in that order."""
        given = [m.status.sequence or 0 for m in self.messages]
        self.last = max([*given, (self.session and self.session.status.last_sequence) or 0])
        times = (m.status.released_at for m in self.messages if _counted(m))
        self._released = sorted(time for time in times if time and self._left(time, _HOUR) > 0)
        holds = self.session and Holds(self.session, self.messages, self.now, notices=self.notices)
        waiting = 0
        for message in sorted(filter(_unsettled, self.messages), key=accepted):
            status = message.status
            if message.finished and status.observed:
                status = self._with(status, status.observed)
            elif not status.sequence and waiting >= MAX_WAITING and not message.spec.answers:
                full = f"{MAX_WAITING} messages wait for {self.name} already; send it again when they have gone"
                status = self._with(status, failed("TooManyWaiting", full))
            else:
                if not status.sequence:
                    self.last += 1
                    status = status.model_copy(update={"sequence": self.last})
                status = (
                    self._route(message, status, holds) if holds else self._with(status, self._without_session(message))
                )
            waiting += not status.phase.finished
            yield message, status
        self.again = min(self.again, holds.again if holds else math.inf)

    def _route(self, message: Message, status: MessageStatus, holds: Holds) -> MessageStatus:
        session = holds.session
        in_line = not status.released_at and not message.spec.answers  # an answer waits for nothing here
        if in_line and (held := holds.of(message)):
            return self._with(status, held)
        node = session.status.node_name
        # Once a node has had it, only that node's agent can tell whether it arrived before the close.
        if not session.running and not (node and status.node_name):
            return self._with(status, failed("SessionClosed", f"{self.name} is {session.spec.state}"))
        if not node:
            scheduled = find_condition(session.status.conditions, "Scheduled")
            why = scheduled.message if scheduled else "it is being placed"
            return self._with(status, pending("Unscheduled", f"the session has no node: {why}"))
        if in_line and self._over_limit(message, session):
            forge = self.config.forge(session.item)
            over = f"over {forge.provider}.maxMessagesPerHour ({forge.max_messages_per_hour})"
            return self._with(status, pending("RateLimited", over))
        if in_line:
            text, along = holds.release(message)
            if along:
                status, self.carried[message.name] = status.model_copy(update={"text": text}), along
        if (status.node_name, status.session_uid) != (node, session.metadata.uid):
            status = status.model_copy(
                update={
                    "node_name": node,
                    "session_generation": session.metadata.generation,
                    "released_at": status.released_at or self.now,
                    "observed": None,
                }
            )
        return self._with(status, self._on_its_way(session, message, status.observed))

    def _without_session(self, message: Message) -> Progress:
        if message.status.session_uid:
            return failed("SessionDeleted", f"{self.name} was deleted first")
        patience = self.config.messages.wait_for_session
        if (left := self._left(message.metadata.creation_timestamp, patience)) <= 0:
            return failed("SessionNotFound", f"no WorkItemSession {self.name} after {format_duration(patience)}")
        self.again = min(self.again, left)
        return pending("NoSession", f"there is no WorkItemSession {self.name} yet")

    def _over_limit(self, message: Message, session: Session) -> bool:
        """Once one is held, so is every later one: the order stands."""
        limit = self.config.forge(session.item).max_messages_per_hour
        if not self._limited and _counted(message):
            self._limited = len(self._released) >= limit
            if self._limited:
                self.again = min(self.again, self._left(self._released[-limit], _HOUR))
            else:
                self._released.append(self.now)
        return self._limited

    @staticmethod
    def _on_its_way(session: Session, message: Message, seen: Progress | None) -> Progress:
        if seen and seen.phase is MessagePhase.SENT:
            return seen
        if session.spec.paused and not message.spec.answers:
            return pending("Paused", "the session is paused")
        if session.status.phase is Phase.UNKNOWN:
            return pending("SessionUnknown", "the session's node or its tmux does not answer")
        return seen or pending("Queued", "waiting for its turn")

    def _left(self, start: datetime, duration: float) -> float:
        return duration - (self.now - start).total_seconds()

    def _with(self, status: MessageStatus, progress: Progress) -> MessageStatus:
        return status.model_copy(
            update={
                **{name: getattr(progress, name) for name in Progress.model_fields},
                "finished_at": (status.finished_at or self.now) if progress.phase.finished else None,
                # One that outlives its session stays to be seen, until it is pruned.
                "session_uid": self.session.metadata.uid if self.session else None,
            }
        )


def _unsettled(message: Message) -> bool:
    """A receipt that comes after we gave a message up still counts, and the reply comes after the receipt."""
    status, seen = message.status, message.status.observed
    if seen and seen.phase is MessagePhase.DELIVERED:
        return any(getattr(status, name) != getattr(seen, name) for name in ("phase", "reason", "turn", "reply"))
    return not status.phase.finished and not is_held(message)
