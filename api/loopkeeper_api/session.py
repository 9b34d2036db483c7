"""The WorkItemSession resource."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import ConfigDict, Field, field_validator

from loopkeeper_api import workitem
from loopkeeper_api.meta import ATOMIC, Condition, Model, Resource, rules
from loopkeeper_api.names import TmuxName, as_tmux_name
from loopkeeper_api.workitem import WorkItem

MAX_TEXT = 200_000


class State(StrEnum):
    RUNNING = "running"
    RETAINED = "retained"
    KILLED = "killed"


class Runner(StrEnum):
    TMUX = "tmux"
    PROCESS = "process"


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
    """A key of harnesses in the config; by default its defaultHarness. Fixed once started."""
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

    @field_validator("state", mode="before")
    @classmethod
    def _any_case(cls, value: str) -> str:
        return value.lower()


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


class SessionStatus(Model):
    """What is true now. The operator writes all of it but observed."""

    phase: Phase = Phase.PENDING
    """The state of the session in one word. The Ready condition gives the reason."""
    node_name: str | None = None
    """The node that the session is placed on."""
    agent_pod: str | None = None
    """The pod to exec into. Set only while there is a tmux session to attach to."""
    tmux_session: TmuxName | None = None
    """The name of the tmux session. Chosen once."""
    harness: str | None = None
    """The harness in use. Resolved once, so a changed default never switches a conversation."""
    runner: Runner | None = None
    """The runner in use. Resolved once."""
    claim: int | None = None
    """Among the resources for one work item, the one with the highest claim has the session."""
    moving: bool | None = None
    """Asks the agent to stop the session once it is idle, so that it can move."""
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
            _STAYS_ANNOUNCED, *map(_fixed_once_started, ["nodeName", "harness", "runner", "prompt"])
        )
    )

    spec: SessionSpec
    status: SessionStatus = SessionStatus()

    @property
    def item(self) -> WorkItem:
        return workitem.parse(self.spec.work_item)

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
