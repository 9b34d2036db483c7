"""The processes in a sandbox, in groups that are stopped apart: the harness's, the set-up's, and our helpers'.

As in the session host, a group is the value of a resource limit that nothing enforces and every child inherits.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import fcntl
import os
import resource
import termios
import time

HARNESS = 0  # and whatever has changed its limit
_RLIMIT_LOCKS = 10
_FIRST_GROUP = 2**30
_GROUPS = 4


class Children:
    """Process 1 inherits every orphan, so all waiting is done in one place."""

    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()
        self._pipes: dict[int, int] = {}  # by pid, for its exit status

    def start(
        self, argv: list[str], env: dict[str, str], directory: str, group: int, streams: tuple[int, int, int]
    ) -> tuple[int, int]:
        """Its pid, and a pipe that gives its exit status."""
        ended, tell = os.pipe()
        with self._lock:
            if not (pid := os.fork()):
                _become(argv, env, directory, group, streams)
            self._pipes[pid] = tell
        return pid, ended

    def reap(self) -> None:
        with self._lock:
            while True:
                try:
                    pid, status = os.waitpid(-1, os.WNOHANG)
                except ChildProcessError:
                    return
                if not pid:
                    return
                if pid in self._pipes:
                    os.write(tell := self._pipes.pop(pid), b"%d" % os.waitstatus_to_exitcode(status))
                    os.close(tell)


def _become(argv: list[str], env: dict[str, str], directory: str, group: int, streams: tuple[int, int, int]) -> None:
    status = 126
    try:
        os.setsid()
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        if os.isatty(0):
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        for number in (_signal.SIGPIPE, _signal.SIGXFSZ, _signal.SIGQUIT):
            _signal.signal(number, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
        join(group)
        os.chdir(directory)
        if program := which(argv[0], env.get("PATH", "")):
            os.execve(program, argv, env | {"PWD": directory})
        status = 127
        os.write(2, os.fsencode(f"{argv[0]}: not found\n"))
    except (OSError, ValueError) as error:
        os.write(2, os.fsencode(f"{argv[0]}: {error}\n"))
    finally:
        os._exit(status)


def join(group: int) -> None:
    """The hard limit keeps a process from taking on the mark of a session outside."""
    resource.setrlimit(_RLIMIT_LOCKS, (_FIRST_GROUP + group, _FIRST_GROUP + _GROUPS))


def which(program: str, path: str) -> str:
    """Empty if there is none."""
    directories = (path or os.environ.get("PATH", os.defpath)).split(":")
    candidates = [program] if "/" in program else [os.path.join(directory, program) for directory in directories]
    return next((each for each in candidates if os.path.isfile(each) and os.access(each, os.X_OK)), "")


def stop(group: int | None, grace: float, younger_than: float) -> int:
    """SIGTERM, then SIGKILL after `grace` seconds. Returns how many there were, once none is left. None is all."""
    deadline, told, pause = time.monotonic() + grace, set[int](), 0.002
    earliest = (time.clock_gettime(time.CLOCK_BOOTTIME) - younger_than) * os.sysconf("SC_CLK_TCK")
    while left := {pid for pid, began in _descendants().items() if began >= earliest and _is_in(pid, group)}:
        if time.monotonic() >= deadline:
            _send(left, _signal.SIGKILL)
        else:
            # All are frozen first, or a shell would run its next command when the current one dies.
            for number in (_signal.SIGSTOP, _signal.SIGTERM, _signal.SIGCONT):
                _send(left - told, number)
        told |= left
        time.sleep(pause)
        pause = min(pause * 2, 0.1)
    return len(told)


def _descendants() -> dict[int, int]:
    """The live ones, with the clock tick at which each began."""
    children: dict[int, list[int]] = {}
    began = {}
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        if fields := _about(pid, "stat").rpartition(b")")[2].split():
            children.setdefault(int(fields[1]), []).append(pid)
            if fields[0] != b"Z" or int(fields[17]) > 1:
                began[pid] = int(fields[19])
    found = children.pop(os.getpid(), [])
    for pid in found:  # it grows as it is read
        found += children.pop(pid, [])
    return {pid: began[pid] for pid in found if pid in began}


def _is_in(pid: int, group: int | None) -> bool:
    try:
        own = resource.prlimit(pid, _RLIMIT_LOCKS)[0] - _FIRST_GROUP
    except OSError:
        return False
    return group in (None, own if 0 <= own < _GROUPS else HARNESS)


def _send(pids: set[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, _signal.SIGHUP if number == _signal.SIGTERM and _ignores(pid, number) else number)
        except OSError:
            continue


def _ignores(pid: int, number: int) -> bool:
    """An interactive shell ignores SIGTERM, and would sit out the grace."""
    mask = _about(pid, "status").partition(b"\nSigIgn:")[2].split()[:1]
    return bool(mask and int(mask[0], 16) >> (number - 1) & 1)


def _about(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""
