"""What a session's agent asks, how its turns end, and what it has spent and changed."""

from datetime import datetime
from enum import StrEnum

from pydantic import Field

from loopkeeper_api.meta import Model

MAX_QUESTION = 16_000
MAX_REPLY = 16_000
MAX_SUMMARY = 300


class QuestionKind(StrEnum):
    PERMISSION = "Permission"
    CHOICE = "Choice"
    PLAN = "Plan"


class Question(Model):
    """What the harness waits to hear from a person."""

    id: str
    """Names this question and no other. An answer gives it in spec.answers."""
    kind: QuestionKind
    """A Permission or a Plan takes allow, allow always, or deny with a reason. A Choice takes a number or words."""
    text: str
    """The question, in the agent's words, with credentials masked. Its first line can stand alone."""
    options: list[str] = []
    """For a Choice: what it offers, numbered from 1."""
    asked_at: datetime | None = None
    """When it was asked."""


class TurnOutcome(StrEnum):
    ANSWERED = "Answered"
    FAILED = "Failed"
    INTERRUPTED = "Interrupted"


class TurnFailure(StrEnum):
    MODEL_UNAVAILABLE = "ModelUnavailable"
    USAGE_LIMIT = "UsageLimit"
    AUTHENTICATION_FAILED = "AuthenticationFailed"
    CONTEXT_FULL = "ContextFull"
    OVER_BUDGET = "OverBudget"
    STALLED = "Stalled"
    OTHER = "TurnFailed"


class LastTurn(Model):
    """How the latest turn ended."""

    id: str = ""
    """Names the turn. Failures in a row for one reason share it."""
    outcome: TurnOutcome
    """Whether the agent finished, something failed, or somebody stopped it."""
    reason: str | None = None
    """If Failed: ModelUnavailable, UsageLimit, AuthenticationFailed, ContextFull, OverBudget, Stalled, TurnFailed."""
    summary: str = ""
    """The start of the agent's last words, or the error and the way out."""
    asks: bool | None = None
    """The agent's last words end in a question."""
    needs_person: bool | None = None
    """The failure will not pass without a person."""
    ended_at: datetime | None = None
    """When it ended."""
    retry_at: datetime | None = None
    """When the agent is told to carry on."""


class Reply(Model):
    """The agent's last words in a turn."""

    turn: str
    """The turn's id."""
    text: str
    """The words, with credentials masked."""
    at: datetime | None = None
    """When the turn ended."""


class DaySpend(Model):
    """The part of the cost that fell on the latest day with any, in UTC."""

    date: str
    """Like 2026-12-27."""
    cost_usd: float = Field(0, alias="costUSD")
    """In US dollars."""


class Usage(Model):
    """What the session has used, over all its conversations and subagents."""

    input_tokens: int = 0
    """Input that was not read from the model's cache."""
    output_tokens: int = 0
    """Output, reasoning included."""
    cached_tokens: int = 0
    """Input that was read from the model's cache."""
    cost_usd: float | None = Field(None, alias="costUSD")
    """In US dollars. Unset if a model has no known price."""
    worked_seconds: int = 0
    """The time that its ended turns took."""
    day: DaySpend | None = None


class GatewayCounts(Model):
    """What the gateway has counted and refused for a session in a sandbox. The sandbox cannot change it."""

    input_tokens: int = 0
    """Input that was not read from the model's cache."""
    output_tokens: int = 0
    """Output, reasoning included."""
    cached_tokens: int = 0
    """Input that was read from the model's cache."""
    cost_usd: float = Field(0, alias="costUSD")
    """In US dollars, with what was spent before the sandbox. The gateway holds the budget against this."""
    unpriced_models: list[str] = []
    """Models with no entry in prices. They are counted at a low price, so costUSD may be too low."""
    refused_hosts: list[str] = []
    """The last 20 hosts that the proxy refused, oldest first. One that is reached later leaves the list."""


class Work(Model):
    """The size of the change in the workspace, against the branch that it will be merged into."""

    branch: str = ""
    """The branch that is checked out."""
    commits: int = 0
    """Commits that the base does not have."""
    unpushed: int = 0
    """Commits that the remote does not have."""
    files: int = 0
    """Files that differ from the base, uncommitted changes included."""
    insertions: int = 0
    """Lines added."""
    deletions: int = 0
    """Lines removed."""
