"""Running, finding and stopping a session's processes.

A process belongs to a session if it carries the session's mark: a number kept as its limit on file locks.
Linux does not enforce that limit, and it is inherited through fork, setsid and an emptied environment,
which lose a process's parent, process group and variables. For a process that changes the limit, as
`ulimit -x` does, the mark is in a variable too.
"""

import asyncio
import contextlib
import math
import os
import re
import resource
import shutil
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import psutil

from loopkeeper_agent.host.protocol import MARK_VARIABLE

LAUNCHER = ["/bin/sh", str(Path(__file__).with_name("launch.sh"))]

_RLIMIT_LOCKS = 10
_LOWEST_MARK = 2**40  # no real limit is this high and still finite
_IN_ENVIRONMENT = re.compile(b"\\0%s=([0-9]{13,19})\\0" % MARK_VARIABLE.encode())
_MAX_OUTPUT = 2**20


def marked(mark: int) -> list[int]:
    """The live processes with this mark."""
    if mark < _LOWEST_MARK:
        raise ValueError(f"{mark} is not a mark")
    return [process.pid for process in _alive(pid for pid in psutil.pids() if _mark_of(pid) == mark)]


def marks() -> list[int]:
    """Those that some process has."""
    return list({mark for pid in psutil.pids() if (mark := _mark_of(pid))})


def _mark_of(pid: int) -> int | None:
    try:
        if (limit := resource.prlimit(pid, _RLIMIT_LOCKS)[0]) >= _LOWEST_MARK:
            return limit
        if not os.getsid(pid):  # a kernel thread, of which there are too many to read
            return None
        with open(f"/proc/{pid}/environ", "rb", buffering=0) as environment:
            found = _IN_ENVIRONMENT.search(b"\0" + environment.readall())
        # A process in a sandbox could claim any session's mark this way.
        if found and os.readlink(f"/proc/{pid}/ns/pid") != os.readlink("/proc/self/ns/pid"):
            return None
    except OSError:
        return None
    return int(found[1]) if found else None


def _alive(pids: Iterable[int]) -> Iterator[psutil.Process]:
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                yield process


def _with_children(parents: set[psutil.Process]) -> set[psutil.Process]:
    """A child that has lost the mark still belongs to its parent's session."""
    if not parents:
        return parents
    children: defaultdict[int, list[psutil.Process]] = defaultdict(list)
    for process in _alive(pid for pid in psutil.pids() if _mark_of(pid) is None):
        with contextlib.suppress(psutil.Error):
            children[process.ppid()].append(process)
    found = list(parents)
    for process in found:  # it grows as it is read
        found += children.pop(process.pid, [])
    return set(found)


async def stop(mark: int, grace: float, pids: Sequence[int] = (), younger_than: float = math.inf) -> int:
    """SIGTERM, then SIGKILL after `grace` seconds. Returns how many there were, once none is left."""
    deadline, told, pause = time.monotonic() + grace, set[psutil.Process](), 0.002
    earliest = time.clock_gettime(time.CLOCK_BOOTTIME) - younger_than

    def is_recent(process: psutil.Process) -> bool:
        return younger_than == math.inf or process.create_time() - psutil.boot_time() >= earliest

    left = _with_children(set(_alive([*marked(mark), *(pid for pid in pids if pid > 1)])))
    while left := set(filter(is_recent, left)):
        overdue = time.monotonic() - deadline
        if overdue > 10:
            raise OSError(f"processes {sorted(process.pid for process in left)} survive SIGKILL")
        if overdue >= 0:
            _signal(left, signal.SIGKILL)
        else:
            # All are frozen first, or a shell would run its next command when the current one dies.
            for number in (signal.SIGSTOP, signal.SIGTERM, signal.SIGCONT):
                _signal(left - told, number)
        told |= left
        await asyncio.sleep(pause)
        pause = min(pause * 2, 0.1)
        left = set(_alive([*marked(mark), *(process.pid for process in left if process.is_running())]))
    return len(told)


def _signal(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):
            deaf = number == signal.SIGTERM and _ignores(process.pid, number)
            process.send_signal(signal.SIGHUP if deaf else number)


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
    assert process.stdin and process.stdout and process.stderr
    process.stdin.write(stdin.encode())
    process.stdin.close()
    ending = asyncio.gather(
        _drain(process.stdout, slice(_MAX_OUTPUT)), _drain(process.stderr, slice(-_MAX_OUTPUT, None))
    )
    try:
        async with asyncio.timeout(timeout):
            out, err = await ending
            await process.wait()
    except TimeoutError:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process._transport.close()  # type: ignore[attr-defined]  # `wait` would wait for the unread pipes too
        await process.wait()
        return {"code": None, "out": "", "err": f"no end after {timeout:g} s"}
    return {"code": process.returncode, "out": out, "err": err}


async def _drain(stream: asyncio.StreamReader, kept: slice) -> str:
    """No more than that is ever held: what comes from a sandbox may have no end."""
    data = b""
    while part := await stream.read(2**18):
        data = (data + part)[kept]
    return data.decode(errors="replace")
