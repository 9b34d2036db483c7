"""The set-up step: a script that prepares a new workspace, and can hand variables on to the harness."""

import asyncio
import contextlib
import re
import shlex
import signal
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from loopkeeper_agent.harness.base import CannotStart, Place
from loopkeeper_agent.workspace import transcript
from loopkeeper_agent.workspace.git import Git
from loopkeeper_agent.workspace.output import last_lines
from loopkeeper_api.quantities import format_duration

SCRIPT = ".loopkeeper/setup"
_HANDED = "setup.env"
_MAX_SCRIPT = 2**18
_MAX_HANDED = 2**16
_LONGEST = 7 * 86400  # what `never` comes to
_PROGRESS_EVERY = 3.0
_AGAIN = "`kubectl loop restart` tries again"
_KILLED = {code for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP) for code in (-number, 128 + number)}
_TRIES = 3

# Through a named pipe, because something that the script leaves running would keep a pipeline from ending.
_RUN = """
rm -f {pipe}; mkfifo {pipe}
LOOPKEEPER_MARK= {recorder} <{pipe} >/dev/null 2>&1 &
exec >{pipe} 2>&1
rm {pipe}
echo "{heading}"
exec "$@"
"""
_HEADING = "[loopkeeper: setting up the workspace]"


class SetupFailed(CannotStart):
    """It is not tried again until somebody asks."""

    def __init__(self, what: str, output: str = "", reason: str = "SetupFailed") -> None:
        super().__init__(reason, f"{what}; {_AGAIN}" + (f". Its output ends:\n{output}" if output else ""))


def handed_file(place: Place) -> Path:
    """Lines of NAME=VALUE, where the session's programs can read them. The script knows it as $LOOPKEEPER_ENV."""
    return (place.dir.exchange if place.sandbox else place.dir.root) / _HANDED


async def handed_variables(place: Place) -> dict[str, str]:
    """It also puts them in `handed_file`."""
    stored = (await place.host.read(place.dir.root / _HANDED) or b"").decode(errors="replace")
    if stored and place.sandbox:
        await place.host.write(handed_file(place), stored)
    return dict(line.split("=", 1) for line in stored.split("\n") if "=" in line)


async def stored_script(git: Git, repository: Path, default: str | None) -> str:
    """As it is on the default branch, which only those who may merge can change. Empty if there is none."""
    if not default or not (entry := await git(repository, "ls-tree", "--long", f"refs/heads/{default}", SCRIPT)):
        return ""
    mode, _, blob, size, *_ = entry.split()
    # A link would be followed in the workspace, where a pull request decides what it leads to.
    if not mode.startswith("100"):
        raise SetupFailed(f"{SCRIPT} on {default} is a link or a directory; make it a plain file")
    if int(size) > _MAX_SCRIPT:
        raise SetupFailed(f"{SCRIPT} on {default} is over the limit of 256Ki; let it call another script")
    if "\0" in (script := await git(repository, "cat-file", "blob", blob)):
        raise SetupFailed(f"{SCRIPT} on {default} is not UTF-8 text; save it as that")
    return script


class Setup:
    def __init__(self, place: Place, max_transcript: int, secrets: Collection[str]) -> None:
        """`secrets` are the values to keep out of what is reported."""
        self._place, self._max_transcript, self._secrets = place, max_transcript, secrets

    async def run(
        self, script: str, wrapper: list[str], env: Mapping[str, str], timeout: float, progress: Callable[[str], None]
    ) -> None:
        """Raises SetupFailed. No process of it is left afterwards."""
        place, host = self._place, self._place.host
        file = (place.dir.sandbox if place.sandbox else place.dir.root) / "setup"
        script = script.removeprefix("\ufeff").replace("\r\n", "\n")
        # The interpreter is named here, so the file needs no execute bit and may be on a noexec volume.
        interpreter = script.partition("\n")[0][2:].strip().split(None, 1) if script.startswith("#!") else []
        await host.write(file, script)
        argv = [*(interpreter or ["bash", "-e", "-o", "pipefail"]), str(file)]
        env = {**env, "LOOPKEEPER_ENV": str(handed_file(place))}
        for _ in range(_TRIES):
            await host.write(handed_file(place), "")
            if place.sandbox:  # it does not see the transcript, so the recorder stays outside
                await place.sandbox.open()
                command = self._recorded(place.inside([*wrapper, *argv], env, place.checkout_mark))
            else:
                command = [*wrapper, *self._recorded(argv)]
            code = await self._once(command, env, min(timeout, _LONGEST), progress)
            if code not in _KILLED:
                break
        if code == 0:
            return await self._check_handed()
        output = last_lines(await self._output(), count=20, length=1500, secrets=self._secrets)
        if code is None:
            raise SetupFailed(f"the set-up ran past setupTimeout ({format_duration(timeout)})", output, "SetupTimedOut")
        if code in _KILLED:
            raise SetupFailed(f"the set-up was killed {_TRIES} times, perhaps for want of memory", output)
        raise SetupFailed(f"the set-up exited with status {code}", output)

    def _recorded(self, argv: list[str]) -> list[str]:
        recorder = shlex.join(transcript.recorder(self._place, self._max_transcript))
        pipe = shlex.quote(str(self._place.dir.root / "setup.pipe"))
        return ["sh", "-ec", _RUN.format(pipe=pipe, recorder=recorder, heading=_HEADING), "setup", *argv]

    async def _once(
        self, argv: list[str], env: Mapping[str, str], timeout: float, progress: Callable[[str], None]
    ) -> int | None:
        place, host = self._place, self._place.host
        running = asyncio.create_task(host.run(place.outside(argv, env, place.checkout_mark), timeout=timeout))
        try:
            while not (await asyncio.wait([running], timeout=_PROGRESS_EVERY))[0]:
                await transcript.trim(place, self._max_transcript)
                # Whole lines only: the rest of a secret may be yet to come.
                lines = (await self._output()).replace("\r", "\n").rpartition("\n")[0]
                progress(last_lines(lines, count=1, length=120, secrets=self._secrets))
            done = running.result()
        finally:
            running.cancel()
        await place.stop(place.checkout_mark)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(5):
                while await host.marked(place.recorder_mark):  # it ends once it has written everything
                    await asyncio.sleep(0.01)
        await transcript.trim(place, self._max_transcript)
        return done.code

    async def _output(self) -> str:
        return (await transcript.end(self._place, 2**16)).rpartition(_HEADING)[2]

    async def _check_handed(self) -> None:
        """A value is never quoted in an error: it may be a secret that the script has made."""
        stored = await self._place.host.read(handed_file(self._place)) or b""
        if len(stored) > _MAX_HANDED:
            raise SetupFailed("the set-up wrote more than 64Ki to $LOOPKEEPER_ENV")
        lines = stored.decode(errors="replace").replace("\r\n", "\n").split("\n")
        for number, line in enumerate(lines, 1):
            if line.strip() and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*=[^\0]*", line):
                raise SetupFailed(f"line {number} of $LOOPKEEPER_ENV is not NAME=VALUE; write it with no `export`")
        checked = "".join(f"{line}\n" for line in lines if line.strip())
        await self._place.host.write(self._place.dir.root / _HANDED, checked)
