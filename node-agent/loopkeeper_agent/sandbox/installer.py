"""Putting a copy of `program` where a sandbox and its relay find it."""

import asyncio
import sys
from pathlib import Path

from loopkeeper_agent.harness.base import CannotStart, Place
from loopkeeper_agent.host.client import HostClient, HostError
from loopkeeper_agent.sandbox import program
from loopkeeper_agent.workspace.mirror import node_cache
from loopkeeper_api.names import digest

_SOURCES = {path.name: path.read_text() for path in sorted(Path(program.__file__).parent.glob("*.py"))}
VERSION = digest(repr(_SOURCES), 12)
_COPY = 'rm -rf "$2"; cp -pR "$1" "$2"'


def entry(place: Place, module: str) -> list[str]:
    """Python's arguments for running a module of the session's copy. The module's own follow."""
    code = f"import sys; sys.path.insert(0, sys.argv.pop(1)); from program import {module} as m; m.main(*sys.argv[1:])"
    return ["-IS", "-c", code, str(place.dir.sandbox)]


class Installer:
    """The node keeps one compiled copy, because compiling takes longer than all the rest of a sandbox's start."""

    def __init__(self, host: HostClient, node: str) -> None:
        self._host, self._node = host, node
        self._python = (0, "")  # with the connection that it was found on
        self._compiled_on, self._lock = 0, asyncio.Lock()

    async def python(self) -> str:
        """The session host's, for relays. Empty if it has none."""
        host = self._host
        if self._python[0] != host.connection:
            self._python = host.connection, await host.which(sys.executable) or await host.which("python3") or ""
        return self._python[1]

    async def install(self, place: Place) -> None:
        """While no sandbox runs there."""
        host, source = self._host, node_cache(self._host.data_dir, self._node) / f"sandbox-{VERSION}"
        if not (python := await self.python()):
            raise CannotStart("SandboxUnavailable", "the session host has no python3, which a sandbox needs; add it")
        async with self._lock:
            if self._compiled_on != host.connection:
                await asyncio.gather(*(host.write(source / name, text) for name, text in _SOURCES.items()))
                await host.run([python, "-IS", "-m", "compileall", "-qf", str(source)])
                self._compiled_on = host.connection
        done = await host.run(["sh", "-ec", _COPY, "copy", str(source), str(place.dir.sandbox / "program")])
        if done.code != 0:
            self._compiled_on = 0  # as when somebody has emptied the cache
            raise HostError(f"the sandbox's program could not be copied: {done.err.strip()[-200:]}")
