"""Running, finding and stopping a session's processes.

A process belongs to a session if it carries the session's mark: a number kept as its limit on file locks.
Linux does not enforce that limit, and it is inherited through fork, setsid and an emptied environment,
which lose a process's parent, process group and variables.
"""

import asyncio
import contextlib
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil

LAUNCHER = ["/bin/sh", str(Path(__file__).with_name("launch.sh"))]

_RLIMIT_LOCKS = 10
_LOWEST_MARK = 2**40  # no real limit is this high and still finite
_MAX_OUTPUT = 2**20


def marked(mark: int) -> list[int]:
    """The live processes with this mark."""
    if mark < _LOWEST_MARK:
        raise ValueError(f"{mark} is not a mark")
    return [pid for pid in psutil.pids() if _has_mark(pid, mark)]


def marks() -> list[int]:
    """Those that some process has."""
    found = set()
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            found.add(resource.prlimit(pid, _RLIMIT_LOCKS)[0])
    return [mark for mark in found if mark >= _LOWEST_MARK]


def _has_mark(pid: int, mark: int) -> bool:
    try:
        if resource.prlimit(pid, _RLIMIT_LOCKS)[0] != mark:
            return False
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except (OSError, psutil.Error):
        return False


async def stop(mark: int, grace: float) -> int:
    """SIGTERM, then SIGKILL after `grace` seconds. Returns how many there were, once none is left."""
    deadline, told, pause = time.monotonic() + grace, set[int](), 0.002
    while pids := marked(mark):
        overdue = time.monotonic() - deadline
        if overdue > 10:
            raise OSError(f"processes {pids} survive SIGKILL")
        for pid in pids:
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                if overdue >= 0:
                    os.kill(pid, signal.SIGKILL)
                elif pid not in told:
                    os.kill(pid, signal.SIGHUP if _ignores(pid, signal.SIGTERM) else signal.SIGTERM)
                    os.kill(pid, signal.SIGCONT)  # a stopped process would not hear it
            told.add(pid)
        await asyncio.sleep(pause)
        pause = min(pause * 2, 0.1)
    return len(told)


def _ignores(pid: int, number: int) -> bool:
    """An interactive shell ignores SIGTERM, and would sit out the grace."""
    mask = Path(f"/proc/{pid}/status").read_bytes().partition(b"\nSigIgn:")[2].split()[0]
    return bool(int(mask, 16) >> (number - 1) & 1)


def which(program: str, path: str | None) -> str | None:
    return shutil.which(program, path=path)


async def run(argv: list[str], stdin: str, timeout: float) -> dict[str, object]:
    """Run to the end. One that takes too long is killed with its children, and has no exit code."""
    process = await asyncio.create_subprocess_exec(
        *argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    )
    try:
        out, err = await asyncio.wait_for(process.communicate(stdin.encode()), timeout)
    except TimeoutError:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        return {"code": None, "out": "", "err": f"no end after {timeout:g} s"}
    return {
        "code": process.returncode,
        "out": out[:_MAX_OUTPUT].decode(errors="replace"),
        "err": err[-_MAX_OUTPUT:].decode(errors="replace"),
    }
