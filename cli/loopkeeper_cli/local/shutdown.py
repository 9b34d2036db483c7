"""`loopkeeper local down`."""

import contextlib
import os
import resource
import shutil
import signal
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local import environment, parts
from loopkeeper_cli.local.directory import LocalDir
from loopkeeper_cli.local.setup import is_private

_GRACE = 5.0
_GIVE_UP = 30.0


def down(local: LocalDir, *, purge: bool) -> None:
    if not local.root.exists():
        print(f"Nothing to stop: {local.root} does not exist.")
        return
    choices = local.choices()
    with local.exclusively():
        stop_parts(local)
        environment.forget_secrets(local)
        if not purge:
            print(f"loopkeeper is down. Its sessions run on, and `{local.command('up')}` takes them up again.")
            return
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # this may run in one of the terminals that it ends
        _end(lambda: [pid for pid in psutil.pids() if pid != os.getpid() and _is_marked(pid, choices.mark)])
        if is_private(Path(choices.run_dir)):
            _delete(Path(choices.run_dir))
        _delete(local.root)
    print(f"loopkeeper is down, its sessions are ended and {local.root} is deleted.")


def stop_parts(local: LocalDir) -> None:
    for stage in ([parts.SUPERVISOR], parts.PYTHON_PARTS, ["kube-apiserver"], ["etcd"]):
        stop(local, *stage)


def stop(local: LocalDir, *names: str) -> None:
    # Only those that run now: a supervisor may start them again at once.
    first = {part: parts.pid(local, part) for part in names}
    _end(lambda: [pid for part, pid in first.items() if pid and parts.pid(local, part) == pid])


def _end(find: Callable[[], list[int]]) -> None:
    """SIGTERM, then SIGKILL, until none is found."""
    start, told = time.monotonic(), set[int]()
    while pids := find():
        waited = time.monotonic() - start
        if waited > _GIVE_UP:
            raise Failure(f"processes {pids} do not end; end them yourself and run this again")
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                if waited > _GRACE or pid not in told:
                    os.kill(pid, signal.SIGKILL if waited > _GRACE else signal.SIGTERM)
        told.update(pids)
        time.sleep(0.02)


def _is_marked(pid: int, mark: int) -> bool:
    try:
        marked = resource.prlimit(pid, resource.RLIMIT_RTTIME)[0] == mark
        return marked and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except (OSError, psutil.Error):
        return False


def _delete(root: Path) -> None:
    # Go's module cache, for one, takes the write permission off its directories.
    for parent, directories, _ in os.walk(root):
        for path in (Path(parent, name) for name in directories):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(root)
