"""What the agent asks of an adapter.

One adapter object serves one session for as long as the agent runs, so it may cache. It is made anew
after an agent restart or a config change, with the harness still running: what it must not forget goes
in a file under the session's home.
"""

import asyncio
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from loopkeeper_agent.harness.reading import Asked, Reading
from loopkeeper_agent.host.client import Finished, HostClient
from loopkeeper_api.answers import Answer
from loopkeeper_api.config import Harness
from loopkeeper_api.layout import SessionDir
from loopkeeper_api.meta import Json, Model
from loopkeeper_api.names import digest
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.session import Activity, Cause


class CannotStart(Exception):
    """Shown in the status. The start is tried again every few seconds."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.cause = Cause(reason=reason, message=message)


class NotYet(CannotStart):
    """Nothing is wrong, and the item is woken when the wait is over."""


class Undeliverable(Exception):
    """Raised by `send` before anything is written. The message fails with this as its cause."""


class Inside(Protocol):
    """A session's sandbox, whatever makes it. A mark names the processes that are stopped together."""

    @property
    def image(self) -> str: ...

    def relay(self, argv: Sequence[str], env: Mapping[str, str], mark: int, terminal: str) -> list[str]:
        """A command for the session host's launcher that runs `argv` in there, with placeholders for the keys."""

    def bare_relay(self, argv: Sequence[str]) -> list[str]:
        """The same with none of the session's variables, and no need of the launcher."""

    def reattach(self, terminal: str) -> list[str]:
        """A command that takes over a terminal whose relay has gone."""

    async def ask(self, *words: object, patience: float = 0) -> str:
        """Empty if there is no answer. The harness may have made it up."""

    async def stop(self, mark: int, grace: float, younger_than: float) -> None: ...

    async def open(self) -> None:
        """Raises NotYet while it is on its way, and CannotStart for what is in its way."""

    def for_saving(self) -> AbstractAsyncContextManager[None]:
        """The one that runs, or meanwhile one with no gateway. Raises CannotStart."""

    async def close(self) -> None:
        """End all that runs in there."""

    async def allow_push(self, branch: str) -> None:
        """To this branch, and no longer to another. The name must not come from the sandbox."""


@dataclass(eq=False)
class Place:
    """Where a session's programs run. Whatever works on its home or its workspace is run by these methods."""

    host: HostClient
    dir: SessionDir
    sandbox: Inside | None = None  # if a sandbox runs here, or was the last to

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

    @property
    def probe_mark(self) -> int:
        """For our own short helpers, which must not be taken for the harness."""
        return self.mark + 3

    @property
    def sandbox_mark(self) -> int:
        """For what holds a sandbox up on this machine."""
        return self.mark + 2**51

    def command(
        self, argv: Sequence[str], env: Mapping[str, str], mark: int | None = None, terminal: str = ""
    ) -> list[str]:
        """`argv` as it is launched: in the workspace, with the credentials and the session's own home."""
        return self.outside(self.inside(argv, env, mark, terminal), env, mark)

    def inside(
        self, argv: Sequence[str], env: Mapping[str, str], mark: int | None = None, terminal: str = ""
    ) -> list[str]:
        """The half of `command` that enters the sandbox, if there is one. `terminal` names a new terminal there."""
        return self.sandbox.relay(argv, env, mark or self.mark, terminal) if self.sandbox else list(argv)

    def outside(self, argv: Sequence[str], env: Mapping[str, str], mark: int | None = None) -> list[str]:
        """The half that runs in the session host."""
        if self.sandbox:  # a PATH or a HOME could lead to what the sandbox has written
            return self.host.launch_argv(mark or self.mark, self.dir.root, {}, argv)
        own = {"HOME": str(self.dir.home), "TMUX_TMPDIR": str(self.private_tmux)}
        return self.host.launch_argv(mark or self.mark, self.dir.workspace, own | dict(env), argv)

    @property
    def private_tmux(self) -> Path:
        """For a tmux that the harness runs itself. Short, because it holds a socket."""
        return Path(f"/tmp/loopkeeper-tmux-{self.mark:x}")

    async def run(self, argv: Sequence[str], env: Mapping[str, str], stdin: str = "") -> Finished:
        return await self.host.run(self.command(argv, env), stdin=stdin)

    async def helper(self, argv: Sequence[str], *, stdin: str = "", timeout: float = 30) -> Finished:
        """Run a command of our own on the home or the workspace: in the sandbox, if the session has one.

        It gets no credentials. It fails while the sandbox is closed, as for a suspended session.
        """
        return await self.host.run(
            self.sandbox.bare_relay(argv) if self.sandbox else argv, stdin=stdin, timeout=timeout
        )

    async def which(self, program: str, path: str | None = None) -> str | None:
        if not self.sandbox:
            return await self.host.which(program, path, self.dir.workspace)
        name = self.dir.workspace / program if "/" in program else program
        return await self.sandbox.ask("which", name, path or "") or None

    async def python(self) -> str:
        """For a helper that runs beside the harness. The two images have theirs at one path."""
        if python := await self.which(sys.executable) or await self.which("python3"):
            return python
        raise CannotStart(
            "HarnessNotInstalled", "the session host has no python3, which this harness needs; install it"
        )

    async def tty(self, terminal: "Terminal") -> str:
        """The harness's own, for a helper."""
        return await self.sandbox.ask("terminal", "", 0) if self.sandbox else terminal.tty

    async def stop(self, mark: int, grace: float = 5, pids: Sequence[int] = ()) -> None:
        """End every process with the mark. `pids` is that of a live pane."""
        if self.sandbox and pids:  # the relay passes on the last output and the exit status, and then ends
            await self.sandbox.stop(mark, grace, NEVER)
            for _ in range(50):
                if not await self.host.marked(mark):
                    break
                await asyncio.sleep(0.005)
        await self.host.stop(mark, grace, pids)
        if self.sandbox and not pids:
            await self.sandbox.stop(mark, grace, NEVER)

    async def stop_recent(self, seconds: float, grace: float) -> bool:
        """End what the harness has started in the last `seconds`. False if that cannot be told from the rest."""
        if not self.sandbox:
            return await self.host.stop_recent(self.mark, seconds, grace)
        await self.sandbox.stop(self.mark, grace, seconds)
        return True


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
    background: bool = False  # it is Busy only because a command outlives the turn that started it
    again: float | None = None  # seconds after which to look again, even without a write


@dataclass(frozen=True)
class Outgoing:
    id: str  # [a-z0-9]{16}; the same for every attempt, and so the marker to look for in a transcript
    text: str  # free of control characters but for newline and tab
    compact: bool = False  # no message, but a request to compact; RECEIVED once that has ended, well or not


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
    STUCK = auto()  # it may yet arrive unless the harness is stopped: stop that, and ask again
    UNCONFIRMED = auto()  # it may have arrived, and there is no way to know: do not send it again


class Terminal(Protocol):
    """The live pane, as of the start of this reconcile."""

    @property
    def pid(self) -> int: ...

    @property
    def tty(self) -> str:
        """The path of its device, in the session host."""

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
    reports_usage = False  # whether `read` gives tokens

    def __init__(self, place: Place, harness: Harness) -> None:
        self.place, self.harness = place, harness
        self.wake: Callable[[], None] = lambda: None  # asks for a pass, when news comes by another way than a file
        # Both are set before `launch`, and come from the session's profile and set-up.
        self.wrapper: Sequence[str] = ()  # the agent puts it before the program; so must an adapter that runs that
        self.variables: Callable[[set[str]], set[str]] = set  # those the harness gets, from the credentials' keys

    @property
    def model_without_cost(self) -> str | None:
        """The one that it will use, by its name in `prices`, if that is known and `read` will not give its cost."""
        return self.harness.model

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
        """What became of the attempt. It stops nothing.

        There is no terminal when the harness has ended, and no process of the session is alive then.
        """

    async def read(self, cursor: Json) -> Reading:
        """What the program's records have gained since `cursor`, which is empty at first. It changes nothing.

        Called in every pass, also when the harness is dead or headless. The same cursor may be given again.
        """
        return Reading(cursor)

    async def question(self) -> Asked | None:
        """The question that the live harness waits on, in a terminal or headless; the oldest if there are several."""
        return None

    async def answer(self, terminal: Terminal | None, asked: Asked, answer: Answer, message: Outgoing) -> bool:
        """False if somebody else was first. After a restart of the agent, the same message may come again."""
        return False

    async def interrupt(self, terminal: Terminal) -> None:
        """Ask the harness to end its turn and any open question. The agent stops one that does not.

        When its session is closed, an idle harness is asked too, so that it starts no turn by itself.
        """

    async def close(self) -> None:
        """Let go of any connection. The harness runs on."""

    async def recall(self, conversation: Conversation) -> Conversation:
        """The conversation as a harness that has ended left it."""
        return conversation

    async def withdraw(self, conversation: Conversation, message: Outgoing) -> bool:
        """Take a PENDING message back out of the harness's queue, because it was deleted or its session closed."""
        return False
