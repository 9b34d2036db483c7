"""session.json: what must outlive tmux and the agent."""

from typing import Literal

from pydantic import ConfigDict

from loopkeeper_agent.harness.base import Conversation
from loopkeeper_api.meta import Model
from loopkeeper_api.session import Cause, Exit, State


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
    conversation_number: int = 0  # goes up when one is lost, so that the prompt is given again
    conversation_problem: Cause | None = None
    carry_on: int | None = None  # the run that resumed a turn that had broken off

    run: int = 0  # how many times a harness has been started
    ended_run: int = 0  # the last run whose end has been dealt with
    server: str = ""  # the tmux server of the latest run
    started_at: float = 0
    stopping: bool = False  # the latest run is being ended on purpose
    suspended: bool = False
    restarted_at: str | None = None  # the annotation, as last acted on
    restarts: int = 0
    failures: int = 0  # exits in a row, each sooner than backoff.resetAfter
    retry_at: float = 0
    last_exit: Exit | None = None

    announcement: str = ""  # the operator's last word on it, as copied into the history

    @property
    def unended(self) -> bool:
        """The latest run is still going, for all that this record knows."""
        return self.run > self.ended_run
