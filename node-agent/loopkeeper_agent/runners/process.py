"""The runner with no terminal: one headless run per message. A run belongs to the host, not to the agent."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from loopkeeper_agent.harness.base import Launch, Place
from loopkeeper_agent.host.client import HostError
from loopkeeper_agent.runners.base import GRACE, Runner
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.session import Cause, Exit, Session

STARTED = ".started"

# $0 is the run's files without their suffix. The rename says that the run began, whatever happens next.
_RUN = """
mv "$0.input" "$0.started" || exit
{{ "$@" <"$0.started" 2>&1; echo $? >"$0.ending"; echo; mv "$0.ending" "$0.exit"; }} 2>/dev/null |
  {recorder} >/dev/null 2>&1 &
"""
_CHECK_EVERY = 2.0  # a run that is killed outright writes nothing that would wake the agent
_BUSY = Cause(reason="Busy", message="the run of an earlier message has not ended")


@dataclass(frozen=True)
class Process:
    run: int
    live: bool
    exit: Exit | None
    attached: bool = False

    @property
    def dead(self) -> bool:
        return not self.live


class ProcessRunner(Runner):
    headless = True

    def __init__(self, place: Place, config: LiveConfig, clock: Clock) -> None:
        super().__init__(place, config)
        self._clock = clock
        self._process: Process | None = None

    @property
    def run(self) -> Process | None:
        return self._process

    @property
    def obstacle(self) -> Cause:
        return _BUSY

    @property
    def watched(self) -> list[Path]:
        return [self._place.dir.runs]

    async def look(self, unended: int | None) -> Process | None:
        if unended is None:
            self._process = None
            return None
        alive = await self._host.marked(self._place.mark)  # first: a run writes its status before it is gone
        status = await self._host.read(self._file(unended, ".exit"))
        ended = Exit(code=int(status), at=self._clock.now()) if status and status.strip().isdigit() else None
        self._process = Process(unended, bool(alive) and status is None, ended)
        return self._process

    async def find_latest_run(self) -> int:
        started = await self._host.glob(self._place.dir.runs, f"*{STARTED}")
        return max((int(path.stem) for path in started if path.stem.isdecimal()), default=0)

    async def handed_over(self, address: str, tag: str, run: int) -> bool | None:
        return None if await self._host.glob(self._place.dir.runs, self._file(run, STARTED).name) else False

    async def start(self, session: Session, launch: Launch, run: int) -> None:
        await self._host.write(self._file(run, ".input"), launch.stdin)
        script = _RUN.format(recorder=shlex.join(self._recorder()))
        # The launcher twice: outside, so that the shell has the session's mark, and inside for the harness.
        shell = ["sh", "-c", f"exec >/dev/null 2>&1; {script}", str(self._file(run, "")), *launch.argv]
        if (await self._host.run(self._place.outside(shell, {}))).code != 0:
            raise HostError("a headless run could not be started")

    async def stop(self, grace: float = GRACE) -> None:
        await self._place.stop(self._place.mark, grace)

    async def collect(self, run: int) -> Exit | None:
        await self.stop()
        return self._process.exit if self._process else None

    async def tend(self, label: str, unended: int | None, *, suspended: bool) -> float:
        for path in await self._host.glob(self._place.dir.runs, "*"):
            if path.stem != str(unended):
                await self._host.remove(path)
        return _CHECK_EVERY if unended else await super().tend(label, unended, suspended=suspended)

    def _file(self, run: int, suffix: str) -> Path:
        return self._place.dir.runs / f"{run}{suffix}"
