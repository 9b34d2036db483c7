"""The faults. One that lasts ends by itself, so they overlap."""

import contextlib
import math
import os
import secrets
import signal
import threading
import time
from collections import Counter
from datetime import UTC, datetime
from functools import partial

from loopkeeper_cli.local import parts
from loopkeeper_cli.local.directory import write_private
from loopkeeper_cli.local.readiness import is_ready
from tests.support.echo import alive
from tests.support.waiting import until


class Faults:
    longest_pause = 1  # seconds between two

    def __init__(self, rig, proxy, people, chance, journal):
        self.counts = Counter()
        self.harnesses_killed, self.tmux_kills, self.disk_full = set(), [], []
        self._rig, self._proxy, self._people, self._chance, self._journal = rig, proxy, people, chance, journal
        self._timers = []
        github = rig.github
        self._weighted = {
            "kill operator": (8, partial(self._kill, "operator")),
            "kill receiver": (6, partial(self._kill, "receiver")),
            "kill agent": (10, partial(self._kill, "node-agent")),
            "kill host helper": (5, partial(self._kill, "session-host")),
            "kill API server": (1.5, partial(self._kill, "kube-apiserver")),
            "kill etcd": (1.5, partial(self._kill, "etcd")),
            "kill tmux": (8, self._kill_tmux),
            "kill harness": (22, self._kill_harness),
            "stop a part": (6, self._stop_part),
            "stall watches": (6, lambda roll: proxy.freeze(roll * 3)),
            "freeze watches": (1, lambda _: proxy.freeze(math.inf, lambda: secrets.randbelow(2))),
            "expire token": (3, self._expire_token),
            "slow GitHub": (3, self._slow_github),
            "hang GitHub": (2, lambda roll: self._later(roll * 5, github.hang(times=2, stored=roll < 0.5).release)),
            "limit GitHub": (3, lambda roll: github.exhaust_rate_limit(roll * 3)),
            "wrong GitHub": (4, lambda roll: github.fail(500, times=1 + int(roll * 3))),
            "GitHub stores and fails": (4, lambda _: github.fail(502, "POST", "/comments$", stored=True)),
            "fill the disk": (6, self._fill_disk),
        }

    def inject(self):
        weights = [weight for weight, _ in self._weighted.values()]
        [name], roll = self._chance.choices(list(self._weighted), weights), self._chance.random()
        time.sleep(self._chance.uniform(0, self.longest_pause))
        self._weighted[name][1](roll)
        self.counts[name] += 1
        print(f"{datetime.now(UTC):%T.%f} {time.monotonic():.2f} {name}", file=self._journal, flush=True)

    def end(self):
        for timer in self._timers:
            timer.join()
        self._rig.github.heal()

    def _later(self, seconds, action):
        self._timers = [timer for timer in self._timers if timer.is_alive()] + [threading.Timer(seconds, action)]
        self._timers[-1].start()

    def _kill(self, part, roll):
        """Mostly once it is at work again: a part that is always starting would test nothing."""
        if roll < 0.85:
            until(lambda: is_ready(self._rig.local, part), f"{part} to be ready")
            time.sleep(roll)
        _signal(self._rig.pid(part), signal.SIGKILL)

    def _stop_part(self, roll):
        pid = self._rig.pid(parts.SUPERVISED[int(roll * 1000) % len(parts.SUPERVISED)])
        _signal(pid, signal.SIGSTOP)
        self._later(roll * 3, partial(_signal, pid, signal.SIGCONT))

    def _kill_tmux(self, _):
        pid = until(lambda: self._rig.tmux("display-message", "-p", "#{pid}", check=False).stdout.strip(), "tmux", 180)
        self.tmux_kills.append(time.monotonic())
        _signal(int(pid), signal.SIGKILL)

    def _kill_harness(self, roll):
        def living():
            latest = [start for item in list(self._people.current.values()) for start in item.starts[-1:]]
            return [start for start in latest if start["at"] not in self._people.ended and alive(start["pid"])]

        starts = until(living, "a live harness")
        start = starts[int(roll * len(starts))]
        self.harnesses_killed.add(start["at"])
        _signal(start["pid"], signal.SIGKILL)

    def _expire_token(self, roll):
        github, file = self._rig.github, self._rig.local.secrets / "LOOPKEEPER_GITHUB_TOKEN"

        def renew():
            with github.lock:
                write_private(file, github.token.encode())

        github.token = f"ghp_{secrets.token_hex(18)}"
        self._later(roll * 4, renew)

    def _slow_github(self, roll):
        self._rig.github.delay = roll * 2
        self._later(4, partial(setattr, self._rig.github, "delay", 0))

    def _fill_disk(self, roll):
        filler = self._rig.data_dir / f"filler-{self.counts.total()}"
        began = time.monotonic()
        with filler.open("wb", buffering=0) as file, contextlib.suppress(OSError):
            while file.write(bytes(2**20)):
                pass
        self.disk_full.append((began, time.monotonic() + roll * 3))
        self._later(roll * 3, filler.unlink)


def _signal(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
