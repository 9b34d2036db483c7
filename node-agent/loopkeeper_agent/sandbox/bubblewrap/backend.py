"""Starting and ending bubblewrap. In embedded mode the agent and the session host share one machine."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import structlog

from loopkeeper_agent.harness.base import CannotStart, Place
from loopkeeper_agent.host.client import HostClient
from loopkeeper_agent.sandbox.backend import Blueprint, is_listening
from loopkeeper_agent.sandbox.bubblewrap import cgroups
from loopkeeper_agent.sandbox.bubblewrap.mounts import View
from loopkeeper_agent.sandbox.program import CONTROL
from loopkeeper_agent.workspace.output import last_lines
from loopkeeper_api.sandbox_config import amount

log = structlog.get_logger()

_KEEPER = Path(__file__).with_name("keeper.sh").read_text()
# It returns once the first process is ready, and leaves that running. Otherwise it prints what went wrong.
_START = """
{ sh -c "$@" </dev/null 2>&1 & } | {
  while IFS= read -r line; do [ "$line" != ready ] || exit 0; printf '%s\\n' "$line" >&2; done
  exit 1
}
"""
_APART = (
    *("--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--new-session"),
    *("--die-with-parent", "--as-pid-1", "--clearenv"),
)
_TRIAL = ("--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "--size", "4096", "--tmpfs", "/tmp", "/bin/sh")
_NOT_INSTALLED = "there is no bwrap; install bubblewrap, or run `loopkeeper local up` again with a network"
_WAY_OUT = "allow user namespaces as docs/isolation.md says, or set `isolation: shared`"


class Bubblewrap:
    def __init__(self, host: HostClient, programs: Sequence[str], private: Sequence[Path]) -> None:
        """The first of `programs` that works is used. No sandbox sees what is `private`."""
        self._host, self._programs, self._private = host, programs, private
        self._checked = (0, "")  # the connection, and the program
        self._warned = False

    async def check(self) -> None:
        host = self._host
        if self._checked[0] == host.connection:
            return
        problem = _NOT_INSTALLED
        for name in self._programs:
            if not (program := await host.which(name)):
                continue
            if (done := await host.run([program, *_APART, *_TRIAL])).code == 0:
                self._checked = host.connection, program
                return
            said = last_lines(done.err, count=1, length=200).partition(". ")[0].removesuffix(".")
            problem = f"this machine forbids the namespaces of a sandbox ({said}); {_WAY_OUT}"
        raise CannotStart("SandboxUnavailable", problem)

    async def ordered(self) -> list[str]:
        return []

    async def create(self, place: Place, blueprint: Blueprint) -> None:
        host = self._host
        if await is_listening(place):
            return
        await self.check()
        await self.remove(place)
        await host.remove(place.dir.exchange / CONTROL)  # whatever an earlier sandbox has put in its place
        memory = blueprint.settings.resources.limits.get("memory")
        limit = int(amount(memory)) if memory else None
        members = self._limit(place, limit) if limit else ""
        command = [self._checked[1], *_APART, *self._arguments(place, blueprint, limit)]
        argv = ["sh", "-c", _START, "start", _KEEPER, "loopkeeper-sandbox", members, *command]
        done = await host.run(["prlimit", f"--locks={place.sandbox_mark}:", "--", *argv])
        if done.code != 0:
            said = last_lines(done.err, count=1, length=300) or "it ended at once, perhaps for want of memory"
            raise CannotStart("SandboxFailed", f"the sandbox did not start: {said}; check `sandbox` in the config")

    async def remove(self, place: Place) -> None:
        await self._host.stop(place.sandbox_mark, grace=1)
        if cgroup := _cgroup(place):
            cgroup.remove()

    def _limit(self, place: Place, limit: int) -> str:
        """The file that takes a process under the limit. Empty if there can be none."""
        why = "this user can make no memory cgroup"
        if cgroup := _cgroup(place):
            try:
                cgroup.make(limit)
                return str(cgroup.members)
            except OSError as error:
                cgroup.remove()
                why = str(error)
        if not self._warned:
            log.warning("sandbox.memory_not_limited", error=f"{why}; see docs/isolation.md")
        self._warned = True
        return ""

    def _arguments(self, place: Place, blueprint: Blueprint, limit: int | None) -> list[str]:
        directory, python = place.dir, os.path.realpath(sys.executable)
        view = View([*self._private, self._host.data_dir], Path.home())
        view.show_system()
        for path in map(Path, blueprint.settings.read_paths):
            if not path.exists():
                raise CannotStart("SandboxFailed", f"there is no {path}; correct sandbox.readPaths")
            view.show(path)
        view.show_programs([], os.environ, sys.executable)
        view.show_programs(blueprint.command, {**os.environ, **blueprint.env}, python)
        own: dict[Path, Sequence[str]] = {path: ("--bind", str(path)) for path in directory.writable}
        own |= {directory.caches: ("--bind", str(blueprint.caches))} if blueprint.caches else {}
        own |= {
            directory.sandbox: ("--ro-bind", str(directory.sandbox)),
            Path("/proc"): ("--proc",),
            Path("/dev"): ("--dev",),
            Path("/tmp"): (*(("--size", str(limit)) if limit else ()), "--tmpfs"),
            Path("/var/tmp"): ("--tmpfs",),
        }
        search = ("--setenv", "PATH", os.environ.get("PATH", os.defpath))
        return [*view.arguments(own), "--remount-ro", "/", *search, "--chdir", "/", python, *blueprint.arguments]


def _cgroup(place: Place) -> cgroups.Cgroup | None:
    return cgroups.find(f"loopkeeper-{place.mark:x}", Path("/proc/self/cgroup").read_text())
