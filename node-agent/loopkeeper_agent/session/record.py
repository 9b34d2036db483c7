"""session.json: what must outlive tmux and the agent."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from loopkeeper_agent.harness.base import Conversation
from loopkeeper_agent.session.turns import TurnLog
from loopkeeper_api.meta import Model
from loopkeeper_api.session import Cause, Exit, State

FORMAT = 1


class Record(Model):
    """Times are seconds since the epoch."""

    model_config = ConfigDict(extra="allow")  # a rollback keeps what a later release added

    format: Literal[1] = 1
    work_item: str = ""
    resource: str = ""  # the WorkItemSession that has it; empty once that is gone
    node: str = ""
    state: State = State.RUNNING  # as last acted on
    closed_at: float | None = None
    cleared: bool = True  # nothing of it is in tmux, and none of its processes is alive

    conversations: dict[str, Conversation] = {}  # by harness
    conversation_number: int = Field(0, ge=0)  # goes up with each new one, so that the prompt is given again
    conversation_problem: Cause | None = None
    carry_on: int | None = None  # the run that resumed a turn that had broken off
    turns: TurnLog = TurnLog()

    run: int = Field(0, ge=0)  # how many times a harness has been started
    ended_run: int = Field(0, ge=0)  # the last run whose end has been dealt with
    server: str = ""  # the tmux server of the latest run
    started_at: float = 0
    stopping: bool = False  # the latest run is being ended on purpose
    interrupting: bool = False  # its turn is to be ended, because the session was closed
    suspended: bool = False
    restarted_at: str | None = None  # these three annotations, as last acted on
    interrupted_at: str | None = None
    fresh_at: str | None = None
    restarts: int = Field(0, ge=0)
    failures: int = Field(0, ge=0)  # exits in a row, each sooner than backoff.resetAfter
    retry_at: float = 0
    last_exit: Exit | None = None

    announcement: str = ""  # the operator's last word on it, as copied into the history

    @model_validator(mode="after")
    def _no_end_before_its_start(self) -> Self:
        if self.ended_run > self.run:
            raise ValueError(f"run {self.ended_run} has ended, and only {self.run} were started")
        return self

    @property
    def unended(self) -> int | None:
        """The latest run, if it is still going for all that this record knows."""
        return self.run if self.run > self.ended_run else None

    def but(self, **changes: Any) -> "Record":
        if unknown := changes.keys() - Record.model_fields.keys():
            raise TypeError(f"a record has no {min(unknown)}")
        return self.model_copy(update=changes)

    def conversation(self, harness: str) -> Conversation:
        return self.conversations.get(harness, Conversation())

    def in_conversation(self, harness: str, conversation: Conversation) -> "Record":
        return self.but(conversations=self.conversations | {harness: conversation})

    def without_conversation(self, harness: str, problem: Cause | None = None) -> "Record":
        return self.but(
            conversations={name: kept for name, kept in self.conversations.items() if name != harness},
            conversation_number=self.conversation_number + 1,
            conversation_problem=problem,
            carry_on=None,
        )

    def awake(self) -> "Record":
        """Free to start at once."""
        return self.but(suspended=False, failures=0, retry_at=0)

    def ended(self) -> "Record":
        return self.but(ended_run=self.run, stopping=False, interrupting=False)
