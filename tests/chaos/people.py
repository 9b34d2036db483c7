"""People at work: each labels an issue, talks to its agent, changes its session, and goes on to the next."""

import contextlib
import http.client
import itertools
import math
import random
import threading
import time
from dataclasses import dataclass

from tests.support.echo import Echo, alive
from tests.support.rig import SESSIONS, ApiError

REPO = "octo/chaos"
NO_ANSWER = (OSError, http.client.HTTPException, ApiError)


def insist(action, *other_errors):
    deadline = time.monotonic() + 300
    while True:
        try:
            return action()
        except (*NO_ANSWER, *other_errors):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


@dataclass
class Said:
    token: str
    at: float
    accepted: bool  # otherwise it may or may not have been stored
    by_comment: bool


@dataclass
class Closure:
    """From before the request to close, until the answer to the request to reopen."""

    start: float
    end: float = math.inf


class Item(Echo):
    def __init__(self, rig, number):
        super().__init__(rig, f"github:{REPO}#{number}")
        self.number, self.deleted = number, False
        self.killed_since = math.inf  # as it stands now
        self.said, self.closures, self.asked_to_end = [], [], []
        # The harness's own notes are the judge, so they are kept off the disk that gets filled.
        self._home = self.dir / "home"
        self.dir = rig.scratch / "notes" / str(number)

    def prepare(self):
        for home in (self.dir / "home", self._home):
            home.mkdir(parents=True, exist_ok=True)
        for name in ("log.jsonl", "alive"):
            with contextlib.suppress(FileExistsError):
                (self._home / name).symlink_to(self.dir / "home" / name)


class Crowd:
    """A thread for each person, in which a subclass's `_take_item` runs again and again."""

    def __init__(self, count, seed):
        self.items, self.current = [], {}
        self._stopping, self._failures = threading.Event(), []
        self._threads = [
            threading.Thread(target=self._work, args=(n, random.Random(f"{seed} {n}")), daemon=True)
            for n in range(count)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()

    def stop(self):
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        assert not self._failures, self._failures

    def _work(self, person, chance):
        try:
            while not self._stopping.is_set():
                self._take_item(person, chance)
        except Exception as error:
            self._failures.append(error)
            raise


class People(Crowd):
    def __init__(self, rig, count, seed):
        super().__init__(count, seed)
        self.ended = {}  # when a harness started, to when it was first seen dead; a long run reuses pids
        self._rig, self._numbers, self._over = rig, itertools.count(1), False

    def __enter__(self):
        self._rig.github.repo(REPO)
        threading.Thread(target=self._note_deaths, daemon=True).start()
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self._over = True

    def summary(self):
        return f"{len(self.items)} items, {sum(len(item.said) for item in self.items)} messages"

    def _take_item(self, person, chance):
        item = self.current[person] = self._begin()
        if item.number % 4 == 0:
            self._delete_soon(item, chance)
        else:
            self._talk(item, chance)

    def _begin(self):
        item = Item(self._rig, next(self._numbers))
        insist(item.prepare)
        self.items.append(item)
        webhook = self._rig.github.label(REPO, item.number)
        while not self._deliver(webhook):
            time.sleep(0.3)  # as with the Redeliver button
        return item

    def _delete_soon(self, item, chance):
        time.sleep(chance.uniform(0, 4))
        item.asked_to_end.append(time.monotonic())
        insist(lambda: self._rig.session(item.name) and self._rig.api.delete(SESSIONS, item.name))
        item.deleted = True

    def _talk(self, item, chance):
        state, paused = "running", False
        for _ in range(chance.randint(40, 120)):
            if self._stopping.wait(chance.uniform(0, 0.8)):
                break
            roll = chance.random()
            if (state != "running" or paused) and roll < 0.4:
                self._set(item, state := "running", paused := False)
            elif roll < 0.04:
                self._set(item, state := chance.choice(["retained", "killed"]), paused)
            elif roll < 0.06:
                self._set(item, state, paused := True)
            elif roll < 0.08:
                item.asked_to_end.append(time.monotonic())
                restart = {"metadata": {"annotations": {"loopkeeper.dev/restartedAt": str(time.time())}}}
                insist(lambda restart=restart: self._rig.api.patch(SESSIONS, item.name, restart))
            else:
                self._say(item, by_comment=chance.random() < 0.5)
        self._set(item, "running" if self._stopping.is_set() else chance.choice(["retained", "killed"]), False)

    def _set(self, item, state, paused):
        closed = item.closures and item.closures[-1].end == math.inf
        if state != "running" and not closed:
            item.closures.append(Closure(time.monotonic()))
        item.killed_since = min(item.killed_since, time.monotonic()) if state == "killed" else math.inf
        if state == "killed":
            item.asked_to_end.append(time.monotonic())
        insist(lambda: self._rig.patch(item.name, state=state, paused=paused))
        if state == "running" and closed:
            item.closures[-1].end = time.monotonic()

    def _say(self, item, by_comment):
        said = Said(f"<{item.number}:{len(item.said)}>", time.monotonic(), False, by_comment)
        item.said.append(said)
        if by_comment:
            said.accepted = self._deliver(self._rig.github.comment(REPO, item.number, said.token)) == "stored"
        else:
            with contextlib.suppress(*NO_ANSWER):
                said.accepted = bool(item.send(said.token))

    def _deliver(self, webhook):
        """The first word of a 2xx answer."""
        with contextlib.suppress(*NO_ANSWER):
            reply = webhook.send(self._rig.webhook_url, self._rig.webhook_secret)
            return reply.status == 200 and reply.text.partition(":")[0]

    def _note_deaths(self):
        sizes, living = {}, {}
        while not self._over:
            for item in list(self.items):
                log = item.dir / "home/log.jsonl"
                if log.exists() and sizes.get(item) != (size := log.stat().st_size):
                    sizes[item] = size
                    living |= {s["at"]: s["pid"] for s in item.starts if s["at"] not in self.ended}
            for began in [began for began, pid in living.items() if not alive(pid)]:
                self.ended[began] = time.monotonic()
                del living[began]
            time.sleep(0.2)
