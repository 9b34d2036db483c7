"""The WorkItemSession resource."""

from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import Annotated

from pydantic import ConfigDict, Field, field_validator

from loopkeeper_api import workitem
from loopkeeper_api.meta import ATOMIC, Condition, Model, Resource, rules
from loopkeeper_api.names import TmuxName, as_tmux_name
from loopkeeper_api.turns import GatewayCounts, LastTurn, Question, Reply, Usage, Work
from loopkeeper_api.workitem import WorkItem

MAX_TEXT = 200_000
MAX_PRIORITY = 1_000_000
MODEL_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._:/@\[\]-]{0,199}$"


class State(StrEnum):
    RUNNING = "running"
    RETAINED = "retained"
    KILLED = "killed"


class Runner(StrEnum):
    TMUX = "tmux"
    PROCESS = "process"


class Isolation(StrEnum):
    SHARED = "shared"
    SANDBOX = "sandbox"


class RestartPolicy(StrEnum):
    ALWAYS = "Always"
    ON_FAILURE = "OnFailure"
    ON_MESSAGE = "OnMessage"


class Phase(StrEnum):
    PENDING = "Pending"
    STARTING = "Starting"
    RUNNING = "Running"
    BACKOFF = "Backoff"
    SUSPENDED = "Suspended"
    RETAINED = "Retained"
    KILLED = "Killed"
    FAILED = "Failed"
    UNKNOWN = "Unknown"


class Stage(StrEnum):
    QUEUED = "Queued"
    WORKING = "Working"
    NEEDS_YOU = "NeedsYou"
    IN_REVIEW = "InReview"
    IDLE = "Idle"
    CLOSED = "Closed"


class PaneState(StrEnum):
    LIVE = "Live"
    DEAD = "Dead"
    ABSENT = "Absent"


class Activity(StrEnum):
    BUSY = "Busy"
    IDLE = "Idle"
    NEEDS_INPUT = "NeedsInput"


_ANY_REF = rf"^[ \t\r\n]*(?:{workitem.REPO_PATTERN}|{workitem.URL_PATTERN}|{workitem.KEY_PATTERN})[ \t\r\n]*$"
_GITHUB_KEY = r"(?i)^\s*github:[^/]*$"
_IS_REF = (
    f"self.matches(r'{_ANY_REF}') && !self.matches(r'{_GITHUB_KEY}')",
    f"not a work item; {workitem.REF_HELP}",
)
_STATES = [spelling for state in State for spelling in (state.value, state.title(), state.upper())]

Ref = Annotated[str, Field(max_length=workitem.MAX_REF_LENGTH, json_schema_extra=rules(_IS_REF))]


class SessionSpec(Model):
    """What is wanted for the work item."""

    work_item: Ref = Field(
        json_schema_extra=rules(
            _IS_REF,
            ("self == oldSelf", "cannot be changed; create another WorkItemSession for the other item"),
        )
    )
    """The issue or pull request: github:OWNER/REPO#NUMBER, OWNER/REPO#NUMBER, its URL, or PROVIDER:KEY."""
    state: State = Field(State.RUNNING, json_schema_extra={"enum": list(_STATES)})
    """running keeps the harness alive, retained keeps the terminal for reading, killed ends both."""
    announce: bool = True
    """Whether to post one comment on the work item that says how to attach."""
    harness: str | None = Field(None, min_length=1, max_length=63)
    """A key of harnesses in the config; by default its profile's, or defaultHarness. Fixed once started."""
    profile: str | None = Field(None, min_length=1, max_length=63)
    """A key of profiles in the config that serves the repository; by default the best match. Fixed once started."""
    model: str | None = Field(None, max_length=200, pattern=MODEL_PATTERN)
    """The model; by default its profile's, or its harness's. A change applies when the harness next starts."""
    priority: int | None = Field(None, ge=-MAX_PRIORITY, le=MAX_PRIORITY)
    """Of the sessions that wait for a slot, those with a higher priority start first; by default its profile's."""
    runner: Runner | None = None
    """tmux gives a terminal, process one headless run per message; by default the config's. Fixed once started."""
    prompt: str | None = Field(None, max_length=MAX_TEXT)
    """The first message. Fixed once started."""
    restart_policy: RestartPolicy = RestartPolicy.ALWAYS
    """When a harness that exited starts again. A waiting message starts it under every policy."""
    paused: bool = False
    """Holds messages back while true. None is dropped."""
    node_name: str | None = Field(None, min_length=1, max_length=253)
    """Run on this node only. Fixed once started."""
    linked_items: list[Ref] = Field([], max_length=100)
    """Pull requests whose events come to this session."""
    budget: float | None = Field(None, ge=0)
    """The most that it may spend, in US dollars; by default its profile's, or the config's budget.perSession."""

    @field_validator("state", mode="before")
    @classmethod
    def _any_case(cls, value: str) -> str:
        return value.lower()

    @cached_property
    def item(self) -> WorkItem:
        return workitem.parse(self.work_item)


class Exit(Model):
    """How the harness last ended."""

    code: int
    """The exit status, or 128 plus the number of the signal."""
    signal: int | None = None
    """The signal that ended it, if one did."""
    at: datetime | None = None
    """When the exit was seen."""


class Cause(Model):
    reason: str
    """The cause, as one word for programs."""
    message: str
    """The cause and the way out, for people."""


class PullRequest(Model):
    """The session's pull request: the linked one, or the item itself."""

    ref: str
    """Like github:OWNER/REPO#NUMBER."""
    state: str = "Open"
    """Open, Draft, Merged or Closed."""
    checks: str | None = None
    """Passing, Failing or Pending, for its head commit. Unset if none is known."""


class Observed(Model):
    """What the node agent sees. Only the agent writes this."""

    node_name: str = ""
    """The node that reports."""
    generation: int = 0
    """The generation of the spec that the agent has acted on."""
    claim: int = 0
    """The claim that the agent has acted on."""
    pane: PaneState | None = None
    """The harness's tmux pane. Unset while tmux gives no clear answer."""
    activity: Activity | None = None
    """What the harness is doing, if it tells."""
    restarts: int = 0
    """How often the harness was started again after an exit or on request."""
    last_exit: Exit | None = None
    suspended: bool | None = None
    """The harness is stopped on purpose; a message or a writable attach wakes it."""
    retry_at: datetime | None = None
    """When the harness starts next, while it backs off."""
    waiting: Cause | None = None
    """What the agent is waiting for before it can start the harness."""
    problem: Cause | None = None
    """What keeps the agent from doing as the spec says."""
    conversation: Cause | None = None
    """Why the running harness does not have the earlier conversation."""
    released: bool | None = None
    """The agent has stopped the session so that it can move to another node."""
    idle_since: datetime | None = None
    """Since when the harness could be suspended: it is idle, nobody is attached, and no question is open."""
    saved: bool | None = None
    """retention.deleteAfter has passed and any unpushed work is saved, so the resource may be deleted."""
    isolation: Isolation | None = None
    """What the harness runs under, or last ran under. A change in the config applies at its next start."""
    question: Question | None = None
    last_turn: LastTurn | None = None
    prompt_reply: Reply | None = None
    """The agent's last words in the turn that spec.prompt led to."""
    usage: Usage | None = None
    work: Work | None = None
    gateway: GatewayCounts | None = None


class SessionStatus(Model):
    """What is true now. The operator writes all of it but observed."""

    phase: Phase = Phase.PENDING
    """The state of the session in one word. The Ready condition gives the reason."""
    stage: Stage | None = None
    """Where the work stands. NeedsYou is whatever will not go on without a person."""
    stage_reason: str | None = None
    """Why it is at that stage, as one word for programs."""
    note: str | None = None
    """The same in one sentence, for people."""
    title: str | None = None
    """The item's title."""
    pull_request: PullRequest | None = None
    prompt_pending: bool | None = None
    """The operator is looking up the item's discussion. The prompt and all messages wait for that."""
    prompt_text: str | None = None
    """The prompt with what was looked up. It is delivered in place of spec.prompt."""
    over_daily_budget: bool | None = None
    """The release has spent budget.perDay. The agent interrupts the turn and holds messages back."""
    node_name: str | None = None
    """The node that the session is placed on."""
    agent_pod: str | None = None
    """The pod to exec into. Set only while there is a tmux session to attach to."""
    tmux_session: TmuxName | None = None
    """The name of the tmux session. Chosen once."""
    harness: str | None = None
    """The harness in use. Resolved once, so a changed default never switches a conversation."""
    profile: str | None = None
    """The profile in use, if there is one. Resolved once, together with the harness."""
    runner: Runner | None = None
    """The runner in use. Resolved once."""
    claim: int | None = None
    """Among the resources for one work item, the one with the highest claim has the session."""
    moving: bool | None = None
    """Asks the agent to stop the session once it is idle, so that it can move."""
    yield_slot: bool | None = None
    """Asks the agent to suspend the harness if it is still idle, because another session waits for its slot."""
    slot_wait: str | None = None
    """Why the harness may not start or wake: it has none of its profile's slots."""
    closed_at: datetime | None = None
    """When the session was retained or killed. Retention counts from here."""
    last_sequence: int | None = None
    """The number given to the session's latest message."""
    announced: bool = False
    """Whether the work item has its comment. Never goes back to false."""
    announcement_url: str | None = Field(None, alias="announcementURL")
    """The address of that comment."""
    conditions: list[Condition] = []
    """Scheduled, Ready and Announced; Resumed and NodeDraining where they apply."""
    observed: Observed | None = Field(None, json_schema_extra=ATOMIC)

    @field_validator("tmux_session")
    @classmethod
    def _as_tmux_spells_it(cls, name: str | None) -> TmuxName | None:
        return as_tmux_name(name) if name else None


def _fixed_once_started(field: str) -> tuple[str, str]:
    new, old = f"self.spec.{field}", f"oldSelf.spec.{field}"
    return (
        # Comparing the two as optionals is shorter, and over the API server's cost limit.
        f"!oldSelf.?status.?harness.hasValue() || (has({new}) ? has({old}) && {new} == {old} : !has({old}))",
        f"spec.{field} is fixed once the session has started; delete the resource and create it again",
    )


# On the whole resource, since a rule on a field is bypassed by removing the field.
_STAYS_ANNOUNCED = (
    "!oldSelf.?status.?announced.orValue(false) || self.?status.?announced.orValue(false)",
    "status.announced never goes back to false",
)


class Session(Resource):
    """One work item's terminal: the coding agent that runs in it, and whether it runs, is kept or is ended."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            _STAYS_ANNOUNCED, *map(_fixed_once_started, ["nodeName", "harness", "profile", "runner", "prompt"])
        )
    )

    spec: SessionSpec
    status: SessionStatus = SessionStatus()

    @property
    def item(self) -> WorkItem:
        return self.spec.item

    @property
    def running(self) -> bool:
        """Whether the spec asks for a running harness."""
        return self.spec.state is State.RUNNING

    @property
    def observed(self) -> Observed | None:
        """The agent's report, unless it is left over from another node or an earlier claim."""
        seen, status = self.status.observed, self.status
        return seen if seen and (seen.node_name, seen.claim) == (status.node_name, status.claim) else None


def holder(sessions: list[Session]) -> Session | None:
    """Of the resources for one work item, the one that has its session, or else the one next in line."""
    return max(
        sessions,
        key=lambda s: (s.status.claim or 0, s.running, -s.metadata.creation_timestamp.timestamp(), s.name),
        default=None,
    )
