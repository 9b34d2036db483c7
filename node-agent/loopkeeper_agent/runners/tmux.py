"""The runner with a terminal: one tmux session, whose pane outlives the harness."""

import asyncio
from dataclasses import dataclass

from loopkeeper_agent.harness.base import CannotStart, Launch, Place, Terminal
from loopkeeper_agent.runners.base import GRACE, Runner
from loopkeeper_agent.tmux.client import NameTaken, Owner, Program, Tmux
from loopkeeper_agent.tmux.pane import REPLAY, Pane
from loopkeeper_agent.workspace import transcript
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.session import Cause, Exit, PaneState, Session

_RECORDER_DRAINS = 2.0
_INPUT_OFF = Cause(reason="InputOff", message="input to the pane is switched off; run `tmux select-pane -e`")


@dataclass(frozen=True)
class PaneTerminal:
    """A live pane as an adapter sees it."""

    tmux: Tmux
    pane: Pane
    tag: str

    @property
    def pid(self) -> int:
        return self.pane.pid

    @property
    def tty(self) -> str:
        return self.pane.tty

    @property
    def title(self) -> str:
        return self.pane.title

    @property
    def cursor(self) -> tuple[int, int]:
        return self.pane.cursor

    @property
    def attached(self) -> bool:
        return self.pane.attached

    async def screen(self, *, styled: bool = False) -> list[str]:
        return await self.tmux.screen(self.pane, styled=styled)

    async def paste(self, data: str) -> None:
        await self.tmux.paste(self.pane, data, self.tag or self.pane.sent)


class TmuxRunner(Runner):
    headless = False

    def __init__(self, place: Place, config: LiveConfig, tmux: Tmux, clock: Clock) -> None:
        super().__init__(place, config)
        self._tmux, self._clock, self._item = tmux, clock, place.dir.root.name
        self._pane = tmux.panes.get(self._item)
        self._dead_since = clock.monotonic()

    @property
    def run(self) -> Pane | None:
        return self._pane

    @property
    def pane_state(self) -> PaneState:
        return PaneState.ABSENT if not self._pane else PaneState.LIVE if self._pane.live else PaneState.DEAD

    @property
    def server(self) -> str:
        return self._tmux.server

    @property
    def address(self) -> str:
        return f"{self._tmux.server}{self._pane.id}" if self._pane else ""

    @property
    def obstacle(self) -> Cause | None:
        return _INPUT_OFF if self._pane and self._pane.input_off else None

    def terminal(self, tag: str = "") -> Terminal | None:
        return PaneTerminal(self._tmux, self._pane, tag) if self._pane and self._pane.live else None

    async def look(self, unended: int | None = None) -> Pane | None:
        self._pane = await self._tmux.look(self._item)
        return self._pane

    async def find_latest_run(self) -> int:
        return (self._pane and self._pane.run) or 0

    async def handed_over(self, address: str, tag: str, run: int) -> bool | None:
        return self._pane.sent == tag if self._pane and self.address == address else None

    async def check_start(self, session: Session) -> None:
        if not self._pane and await self._tmux.has_session(self._owner(session).name):
            raise _name_taken(session)

    async def start(self, session: Session, launch: Launch, run: int) -> None:
        await self.reattach(session, launch.argv, run)

    async def reattach(self, session: Session, relay: list[str], run: int) -> None:
        await self._open(session, Program(relay, run, self._recorder(), self._config.current.tmux.remain_on_exit))

    async def restore(self, session: Session) -> None:
        await self._open(session, Program(await transcript.replayer(self._place), REPLAY, None))

    async def stop(self, grace: float = GRACE) -> None:
        pane = await self.look()
        await self._place.stop(self._place.mark, grace, [pane.pid] if pane and pane.live else [])
        for _ in range(100):  # tmux reads the last output before it calls the pane dead
            if not (pane := await self.look()) or not pane.run or (pane.dead and pane.exit):
                return
            await self._tmux.reap()
            await asyncio.sleep(0.01)

    async def collect(self, run: int) -> Exit | None:
        if self._pane and self._pane.run == run and not self._pane.exit:
            await self.stop()  # it closed its terminal, or tmux missed the exit
        await self._save_unrecorded(run)
        self._dead_since = self._clock.monotonic()
        return self._pane.exit if self._pane and self._pane.run == run else None

    async def clear(self, unended: int | None) -> None:
        """If the transcript cannot be saved, this raises with the harness stopped and its pane still there."""
        await self.stop()
        if self._pane:
            await self._save_unrecorded(unended)
            await self._tmux.kill(self._pane)
            self._pane = None
        await self._finish_recording()

    async def tend(self, label: str, unended: int | None, *, suspended: bool) -> float:
        """Keep the name, the status line and the recorder right."""
        if not (pane := self._pane):
            return NEVER
        if pane.renamed and not await self._tmux.has_session(pane.name):
            await self._tmux.restore_name(pane)
        if pane.label != label:
            await self._tmux.label(pane, label)
        if pane.live and not pane.piped:
            await self._save_unrecorded(unended)
            await self._tmux.record(pane, self._recorder())
        elif pane.dead and pane.piped:
            # tmux keeps a dead pane's pipe open, and a thousand idle recorders are real memory.
            if (left := self._dead_since + _RECORDER_DRAINS - self._clock.monotonic()) > 0:
                return left
            await self._host.stop(self._place.recorder_mark)
            if suspended:
                await self._place.stop(self._place.mark)
        return NEVER

    async def _save_unrecorded(self, run: int | None) -> None:
        """If that run's recorder has stopped, put what tmux still has into the transcript."""
        if run and self._pane and self._pane.run == run and not self._pane.piped:
            await transcript.add_scrollback(self._place, await self._tmux.scrollback(self._pane))

    async def _open(self, session: Session, program: Program) -> None:
        try:
            await self._tmux.start(self._owner(session), self._pane, program)
        except NameTaken:
            raise _name_taken(session) from None

    def _owner(self, session: Session) -> Owner:
        if not (name := session.status.tmux_session):
            raise CannotStart("NoName", "the operator has not named the tmux session")
        # A person's new window is outside the sandbox, and its prompt may run git.
        directory = self._place.dir.root if self._place.sandbox else self._place.dir.workspace
        return Owner(self._item, session.name, str(session.item), name, directory)


def _name_taken(session: Session) -> CannotStart:
    name = session.status.tmux_session
    return CannotStart("NameTaken", f"tmux has a session {name} that is not ours; rename it or end it")
