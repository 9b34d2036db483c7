"""The values of the credentials that a session's harness gets, to mask them and to notice a change."""

import contextlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.host.client import HostError
from loopkeeper_api.names import digest

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)
_OURS = re.compile("HOME|PATH|(OLD)?PWD|_|SHLVL|TMUX_TMPDIR|LOOPKEEPER_.*")
_PRINT = ["env", "-0"]


class Credentials:
    """`as_harness` gives the command that runs a program with what the harness gets."""

    def __init__(self, place: Place, as_harness: Callable[[Sequence[str]], Sequence[str]]) -> None:
        self._place, self._as_harness = place, as_harness
        self._inherited: dict[str, str] | None = None

    async def values(self) -> set[str]:
        """Also those of the running harness, which may be from before a rotation."""
        current, running = await self._current(), await self._running()
        return {*current.values(), *(value for name, value in running.items() if name in current or _is_secret(name))}

    async def digest(self, *, as_started: bool = False) -> str:
        """Of what a new harness would get, or with `as_started` of what the running one got."""
        variables = await self._current()
        if as_started and (running := await self._running()):
            variables = {name: running.get(name, "") for name in variables}
        return digest(repr(sorted(variables.items())), 16)

    async def _current(self) -> dict[str, str]:
        """What the launcher adds to the host's environment, and whatever is named like a secret."""
        if self._inherited is None:
            self._inherited = await self._environment(_PRINT)
        given = await self._environment(self._as_harness(_PRINT))
        added = {name for name, value in given.items() if self._inherited.get(name) != value}
        return {
            name: given[name] for name in given if _is_secret(name) or (name in added and not _OURS.fullmatch(name))
        }

    async def _running(self) -> dict[str, str]:
        host = self._place.host
        for pid in await host.marked(self._place.mark):
            with contextlib.suppress(HostError):  # it has ended, or hides its environment
                if found := await host.read(Path(f"/proc/{pid}/environ")):
                    return _parse(found.decode(errors="replace"))
        return {}

    async def _environment(self, argv: Sequence[str]) -> dict[str, str]:
        done = await self._place.host.run(argv)
        if done.code != 0:
            raise HostError(f"the harness's credentials cannot be read, and so not masked: {done.err.strip()[-200:]}")
        return _parse(done.out)


def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def _parse(environment: str) -> dict[str, str]:
    return {name: value for name, _, value in (entry.partition("=") for entry in environment.split("\0")) if name}
