"""What the life cycle asks of a way to run a harness."""

import asyncio
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Protocol

from loopkeeper_agent.harness.base import Launch, Place, Terminal
from loopkeeper_agent.workspace import transcript
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.session import Cause, Exit, PaneState, Session

GRACE = 5.0  # seconds from SIGTERM to SIGKILL


class Run(Protocol):
    """A harness that runs, or what is left of one: a tmux pane or a headless process."""

    @property
    def run(self) -> int | None:
        """Which start it is. 0 for a pane that replays the transcript, None for one that a person opened."""

    @property
    def live(self) -> bool: ...

    @property
    def dead(self) -> bool: ...

    @property
    def attached(self) -> bool: ...

    @property
    def exit(self) -> Exit | None: ...


class Runner(ABC):
    """`unended` is the number of the latest run if its end has not been dealt with, and otherwise None."""

    headless: ClassVar[bool]

    def __init__(self, place: Place, config: LiveConfig) -> None:
        self._place, self._host, self._config = place, place.host, config

    @property
    @abstractmethod
    def run(self) -> Run | None:
        """As last seen."""

    @property
    def pane_state(self) -> PaneState:
        return PaneState.ABSENT

    @property
    def server(self) -> str:
        """Changes when every run has ended through no fault of its own."""
        return ""

    @property
    def address(self) -> str:
        """Where a message goes, for the ledger."""
        return ""

    @property
    def obstacle(self) -> Cause | None:
        """Why the live harness cannot be given a message."""
        return None

    @property
    def watched(self) -> list[Path]:
        """Directories in which a write means that `look` may say something else."""
        return []

    def terminal(self, tag: str = "") -> Terminal | None:
        """Of the live harness. `tag` names the attempt that a paste belongs to."""
        return None

    @abstractmethod
    async def look(self, unended: int | None) -> Run | None:
        """None only when there clearly is nothing."""

    @abstractmethod
    async def find_latest_run(self) -> int:
        """The number of the latest run that has left a trace, for when the record is lost."""

    @abstractmethod
    async def handed_over(self, address: str, tag: str, run: int) -> bool | None:
        """Whether that attempt reached the harness. None if there is no way to tell."""

    @abstractmethod
    async def start(self, session: Session, launch: Launch, run: int) -> None:
        """Raises CannotStart."""

    @abstractmethod
    async def stop(self, grace: float = GRACE) -> None:
        """End the harness and all that it started."""

    @abstractmethod
    async def collect(self, run: int) -> Exit | None:
        """Keep the output of a run that has ended, and say how it ended, if that is known."""

    async def check_start(self, session: Session) -> None:
        """Raises CannotStart for what can be known before a start goes on record."""

    async def reattach(self, session: Session, relay: list[str], run: int) -> None:
        """Show a run that has gone on in its sandbox."""

    async def restore(self, session: Session) -> None:
        """Show the transcript where the harness's output was."""

    async def tend(self, label: str, unended: int | None, *, suspended: bool) -> float:
        """Keep right what people see. Returns the seconds until more is due."""
        return NEVER

    async def clear(self, unended: int | None) -> None:
        """Leave no process, with all output in the transcript."""
        await self.stop()
        await self._finish_recording()

    async def _finish_recording(self) -> None:
        for _ in range(200):  # the recorder ends by itself once it has written everything
            if not await self._host.marked(self._place.recorder_mark):
                break
            await asyncio.sleep(0.01)
        await self._host.stop(self._place.recorder_mark)
        await self._host.remove(self._place.private_tmux)
        await transcript.trim(self._place, self._config.current.retention.max_transcript_size)

    def _recorder(self) -> list[str]:
        return transcript.recorder(self._place, self._config.current.retention.max_transcript_size)
