"""What the agent asks of an adapter.

One adapter object serves one session for as long as the agent runs, so it may cache. It is made anew
after an agent restart or a config change, with the harness still running: what it must not forget goes
in a file under the session's home.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from loopkeeper_agent.host_client import Finished, HostClient
from loopkeeper_api.config import Harness
from loopkeeper_api.layout import SessionDir
from loopkeeper_api.meta import Model
from loopkeeper_api.names import digest
from loopkeeper_api.session import Activity, Cause


class CannotStart(Exception):
    """Shown in the status. The start is tried again every few seconds."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.cause = Cause(reason=reason, message=message)


@dataclass(frozen=True)
class Place:
    """Where a session's programs run."""

    host: HostClient
    dir: SessionDir

    @property
    def mark(self) -> int:
        """Carried by the harness and all it starts. They are stopped together, also before each respawn."""
        return 2**52 + int(digest(str(self.dir.root), 12), 16) * 4

    @property
    def recorder_mark(self) -> int:
        return self.mark + 1

    @property
    def checkout_mark(self) -> int:
        return self.mark + 2

    def command(self, argv: Sequence[str], env: Mapping[str, str], mark: int | None = None) -> list[str]:
        """`argv` as it is launched: in the workspace, with the credentials and the session's own home."""
        own = {"HOME": str(self.dir.home), "TMUX_TMPDIR": str(self.private_tmux)}
        return self.host.launch_argv(mark or self.mark, self.dir.workspace, own | dict(env), argv)

    @property
    def private_tmux(self) -> Path:
        """For a tmux that the harness runs itself. Short, because it holds a socket."""
        return Path(f"/tmp/loopkeeper-tmux-{self.mark:x}")

    async def run(self, argv: Sequence[str], env: Mapping[str, str], stdin: str = "") -> Finished:
        return await self.host.run(self.command(argv, env), stdin=stdin)


class Conversation(Model):
    """Kept in the session's record."""

    id: str | None = None
    used: bool = False
    """Something has been said in it, so finding no trace of it is a loss and not a first start."""


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    conversation: Conversation  # the one that this start will be in
    env: dict[str, str] = field(default_factory=dict)  # no secrets: these show in a process list
    through: list[str] = field(default_factory=list)  # a wrapper that is given argv, and ends by exec'ing it
    stdin: str = ""  # headless runs only
    lost: Cause | None = None  # a used conversation should have been resumed, and its traces are gone
    cannot_resume: bool = False  # this kind of harness starts from nothing each time
    interrupted: bool = False  # the resumed conversation broke off in the middle of a turn


@dataclass(frozen=True)
class Look:
    """What a live harness is doing."""

    conversation: Conversation  # as it is now: a harness may name it late, or a person may start another
    activity: Activity | None = None
    not_ready: Cause | None = None  # why it cannot be given a message now
    max_length: int | None = None  # a message of more UTF-8 bytes has to wait
    again: float | None = None  # seconds after which to look again, even without a write


@dataclass(frozen=True)
class Outgoing:
    id: str  # [a-z0-9]{16}; the same for every attempt, and so the marker to look for in a transcript
    text: str  # free of control characters but for newline and tab


@dataclass(frozen=True)
class Attempt:
    """The latest try at handing over a message. It is on record before `send` is called."""

    message: Outgoing
    same_run: bool  # the process that it was meant for is still alive
    pasted: bool | None  # whether its paste reached the pane; None if that pane is gone
    age: float  # seconds


class Receipt(Enum):
    RECEIVED = auto()
    PENDING = auto()  # on its way, or in the harness's own queue: wait
    MISSING = auto()  # it has not arrived and never will: send it again
    UNCONFIRMED = auto()  # it may have arrived, and there is no way to know: do not send it again


class Terminal(Protocol):
    """The live pane, as of the start of this reconcile."""

    @property
    def pid(self) -> int: ...

    @property
    def title(self) -> str: ...

    @property
    def cursor(self) -> tuple[int, int]:
        """Column and row."""

    @property
    def attached(self) -> bool:
        """Whether anybody is attached, read-only or not."""

    async def screen(self, *, styled: bool = False) -> list[str]:
        """The visible rows, read now, with trailing spaces; `styled` keeps the SGR escapes."""

    async def paste(self, data: str) -> None:
        """Write exactly these bytes to the harness, all or nothing, also in copy mode.

        Nothing is written if the harness has died. The receipt's `Attempt.pasted` tells.
        """


def bracketed(text: str) -> str:
    """One paste and Enter."""
    return f"\x1b[200~{text}\x1b[201~\r"


class Adapter(ABC):
    has_receipts = True  # if not, a death soon after a paste makes the delivery unconfirmed

    def __init__(self, place: Place, harness: Harness) -> None:
        self.place, self.harness = place, harness

    def watched(self) -> list[Path]:
        """Directories in which a write means that `look` or `receipt` may now say something else."""
        return []

    @abstractmethod
    async def launch(self, conversation: Conversation, headless: Outgoing | None) -> Launch:
        """Prepare a start: of the terminal program, or of one headless run for a message.

        No process of the session is alive. The agent adds the config's `env` and checks that the program
        exists. Raises CannotStart.
        """

    @abstractmethod
    async def look(self, terminal: Terminal, conversation: Conversation) -> Look:
        """Called after a write in `watched`, every 30 s, and up to 20 times a second while a message waits."""

    @abstractmethod
    async def send(self, terminal: Terminal, conversation: Conversation, message: Outgoing) -> None:
        """Hand over one message, right after `look` found the harness ready. One is in flight at a time."""

    @abstractmethod
    async def receipt(self, terminal: Terminal | None, conversation: Conversation, attempt: Attempt) -> Receipt:
        """What became of the attempt. There is no terminal when the harness is dead or headless."""

    async def recall(self, conversation: Conversation) -> Conversation:
        """The conversation as a harness that has ended left it."""
        return conversation

    async def withdraw(self, conversation: Conversation, message: Outgoing) -> bool:
        """Take a PENDING message back out of the harness's queue, because the session was closed."""
        return False
