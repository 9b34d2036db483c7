"""The SessionMessage resource."""

from datetime import datetime
from enum import StrEnum

from pydantic import ConfigDict, Field

from loopkeeper_api.meta import ATOMIC, Model, Resource, rules
from loopkeeper_api.session import MAX_TEXT

MAX_WAITING = 1000


class MessagePhase(StrEnum):
    PENDING = "Pending"
    SENT = "Sent"
    DELIVERED = "Delivered"
    FAILED = "Failed"

    @property
    def finished(self) -> bool:
        return self in (MessagePhase.DELIVERED, MessagePhase.FAILED)


class MessageSpec(Model):
    """What to say, and to whom."""

    model_config = ConfigDict(
        json_schema_extra=rules(("self == oldSelf", "a message cannot be changed; send another one"))
    )

    session: str = Field(min_length=1, max_length=253)
    """The name of a WorkItemSession in this namespace."""
    text: str = Field(min_length=1, max_length=MAX_TEXT)
    """The message. It reaches the harness as text, never as keys or commands."""
    answers: str | None = Field(None, min_length=1, max_length=63)
    """The id of the question that this answers. It goes ahead of waiting messages, and applies to no other question."""


class Progress(Model):
    """How far a message has come."""

    phase: MessagePhase = MessagePhase.PENDING
    """Sent: handed to the harness. Delivered: the harness gave the best receipt that it has."""
    reason: str | None = None
    """What it waits for, why it failed, or Unconfirmed; one word for programs."""
    message: str | None = None
    """The same for people."""
    exit_code: int | None = None
    """With the process runner, the exit status of the run."""
    reply: str | None = None
    """The agent's last words in the turn that this message led to, with credentials masked."""
    turn: str | None = None
    """The id of that turn. Messages that were read in one turn share it."""


class MessageStatus(Progress):
    """How far the message has come. The operator writes all of it but observed."""

    sequence: int | None = None
    """Its place in the session's order."""
    text: str | None = None
    """The message with what the operator looked up for it. It is delivered in place of spec.text."""
    node_name: str | None = None
    """The node whose agent delivers it."""
    session_uid: str | None = Field(None, alias="sessionUID")
    """The uid of the session that it was released to."""
    session_generation: int | None = None
    """The generation of that session's spec at the time."""
    released_at: datetime | None = None
    """When it was first handed to a node."""
    finished_at: datetime | None = None
    """When it was delivered or failed. Pruning counts from here."""
    observed: Progress | None = Field(None, json_schema_extra=ATOMIC)
    """What the node agent reports."""


class Message(Resource):
    """Text for a session's harness, delivered once and in order. Its name is its idempotency key."""

    spec: MessageSpec
    status: MessageStatus = MessageStatus()

    @property
    def finished(self) -> bool:
        seen = self.status.observed
        return self.status.phase.finished or bool(seen and seen.phase.finished)

    @property
    def due(self) -> bool:
        """Unfinished, and not held on purpose until a later message or until its session is continued."""
        return not self.finished and self.status.reason not in ("HeldForNext", "BotLimit", "SessionClosed")
