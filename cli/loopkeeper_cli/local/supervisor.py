"""Starts a part again when it ends. It adopts those that run already, so it can itself be killed."""

import contextlib
import math
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from loopkeeper_cli.local import parts
from loopkeeper_cli.local.directory import LocalDir

_START_UP = 15.0
_LONGEST_WAIT = 10.0
_CHORES_EVERY = 5.0
_MAX_LOG = 32 * 2**20


@dataclass
class _Watched:
    part: str
    pidfd: int | None = None
    child: subprocess.Popen[bytes] | None = None
    started: float = 0.0
    crashes: int = 0
    due: float = 0.0

    def start(self, local: LocalDir) -> None:
        self.started = time.monotonic()
        try:
            self.child = parts.launch(local, self.part)
            if pid := self.child.pid if self.child else parts.pid(local, self.part):
                self.pidfd = os.pidfd_open(pid)
        except OSError as error:
            _log(f"cannot start {self.part}: {error}")
            self._wait(crashed=True)

    def ended(self, pidfd: int) -> None:
        os.close(pidfd)
        self.pidfd = None
        code = self.child.wait() if self.child else None
        _log(f"{self.part} ended" + ("" if code is None else f" with status {code}"))
        was_stopped = code in (None, -signal.SIGKILL, -signal.SIGTERM)
        self._wait(crashed=not was_stopped and time.monotonic() - self.started < _START_UP)

    def _wait(self, *, crashed: bool) -> None:
        self.crashes = min(self.crashes + 1, 10) if crashed else 0
        self.due = time.monotonic() + min(0.1 * (2**self.crashes - 1), _LONGEST_WAIT)


def supervise(local: LocalDir) -> None:
    watched = [_Watched(part) for part in parts.SUPERVISED]
    while local.marker.exists():
        for one in watched:
            if one.pidfd is None and one.due <= time.monotonic():
                one.start(local)
        running = {one.pidfd: one for one in watched if one.pidfd is not None}
        due = min((one.due for one in watched if one.pidfd is None), default=math.inf)
        for pidfd in select.select(running, [], [], max(0.0, min(due - time.monotonic(), _CHORES_EVERY)))[0]:
            running[pidfd].ended(pidfd)
        _rotate_logs(local)
    # The directory was deleted, so `down` can no longer find the parts, and they have nothing to save.
    for one in watched:
        if one.pidfd is not None:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(one.pidfd, signal.SIGKILL)


def _rotate_logs(local: LocalDir) -> None:
    for log in map(local.log, (*parts.SUPERVISED, parts.SUPERVISOR)):
        with contextlib.suppress(OSError):
            if log.stat().st_size > _MAX_LOG:
                shutil.copyfile(log, log.with_suffix(".log.1"))
                os.truncate(log, 0)


def _log(message: str) -> None:
    with contextlib.suppress(OSError):  # a full disk must not end the supervision
        os.write(2, f"{datetime.now(UTC):%FT%TZ} {message}\n".encode())


if __name__ == "__main__":
    supervise(LocalDir(Path(sys.argv[1])))
