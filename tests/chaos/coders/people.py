"""People who hand issues to the coding agents, and steer them by comments alone. Every other one also attaches."""

import contextlib
import itertools
import math
import re
import subprocess
import threading
import time
from dataclasses import dataclass

from tests.chaos.people import NO_ANSWER, Crowd
from tests.support.harness_setup import PACKAGES, Coder

# By name, with their kinds.
HARNESSES = {f"{kind}-{permissions}": kind for kind in PACKAGES for permissions in ("ask", "all")}
# The comment, how it shows in the spec, and the comment that lifts it.
_HALTS = {
    "stop": ("/loop stop", lambda spec: spec["state"] != "running", "/loop start"),
    "budget": ("/loop budget 0.01", lambda spec: spec.get("budget") == 0.01, "/loop budget 9999"),
}


@dataclass
class Silence:
    """From when its agent has reported on a stop or a spent budget, until just before that is lifted."""

    cause: str
    start: float
    end: float = math.inf


class Item(Coder):
    def __init__(self, rig, model, forge, id, harness):
        self.id, self.forge, self.asks = id, forge, harness.endswith("-ask")
        self.number, ref = forge.hand_over(id, f"[item {id} task 0: talk]", harness)
        super().__init__(rig, model, HARNESSES[harness], ref)
        self.tasks, self.late, self.silences = 0, set(), []

    def say(self, text, **options):
        return self.forge.say(self.number, text, **options)

    def give(self, task):
        self.tasks += 1
        if not self.say(f"[item {self.id} task {self.tasks}: {task}]"):
            self.late.add(self.tasks)

    def thread(self):
        return self.forge.thread(self.number)

    def is_asked(self):
        for comment in reversed(self.thread()):
            if re.match("/loop (allow|deny)", comment["body"]):
                return False
            if "<!-- loopkeeper:question " in comment["body"]:
                return "Reply with" in comment["body"]
        return False


class People(Crowd):
    def __init__(self, rig, model, forges, count, seed, strays):
        super().__init__(count, seed)
        self._rig, self._model, self._forges, self._strays = rig, model, forges, strays
        self.attachments, self._ids = 0, itertools.count(12 + abs(seed))

    def summary(self):
        return (
            f"{len(self.items)} items, {sum(item.tasks for item in self.items)} tasks, {self.attachments} attachments"
        )

    def _take_item(self, person, chance):
        id = next(self._ids)  # twelve in a row have each harness on each forge
        forge, harness = self._forges[id // 2 % 2], list(HARNESSES)[id % 6]
        item = self.current[person] = Item(self._rig, self._model, forge, id, harness)
        self.items.append(item)
        with self._attached(item) if person % 2 == 0 else contextlib.nullcontext():
            self._wait(lambda: item.observed.get("usage"))
            self._steer(item, chance)

    def _steer(self, item, chance):
        plans = itertools.cycle(["stray" if self._strays else "talk", *chance.sample(list(_HALTS), 2), "talk"])
        for _ in range(chance.randint(6, 10)):
            if self._stopping.wait(chance.uniform(0.5, 2)):
                return
            if item.is_asked():
                item.say(chance.choice(["/loop allow", "/loop allow", "/loop deny not now"]))
                if item.tasks % 2:  # twice by mistake, and this one arrives late
                    item.say("/loop allow", webhook=False)
            elif item.asks:
                item.give("talk" if item.tasks % 3 == 2 else "run")
                self._wait(item.is_asked, 6)
            elif (plan := next(plans)) in _HALTS:
                self._halt(item, plan)
            else:
                item.give(plan)
        self._silence(item, "stop")

    def _halt(self, item, cause):
        item.give("toil")
        self._wait(lambda: item.tasks in self._model.exchanges[item.id][-1].tasks)
        silence, (_, shows, lift) = self._silence(item, cause), _HALTS[cause]
        self._stopping.wait(4)
        silence.end = time.monotonic()
        item.say(lift)
        self._wait(lambda: not shows(self._rig.session(item.name)["spec"]))

    def _silence(self, item, cause):
        order, shows, _ = _HALTS[cause]

        def reported():
            session = self._rig.session(item.name)
            seen = session["status"]["observed"]
            current = shows(session["spec"]) and seen["generation"] == session["metadata"]["generation"]
            return current and "problem" not in seen and (cause == "stop" or seen["usage"]["costUSD"] > 0.01)

        item.say(order)
        item.silences.append(Silence(cause, time.monotonic() if self._wait(reported) else math.inf))
        return item.silences[-1]

    def _wait(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with contextlib.suppress(*NO_ANSWER, LookupError, TypeError):  # the resource may be missing yet
                if condition():
                    return True
            if self._stopping.wait(0.3):
                break
        return False

    @contextlib.contextmanager
    def _attached(self, item):
        """A real client on a terminal, and a new one whenever that is lost."""
        leaving = threading.Event()

        def attend():
            while not leaving.wait(2):
                if name := self._terminal_of(item):
                    self.attachments += 1
                    argv = ["script", "-qc", f"stty cols 160 rows 50; exec tmux -N attach -t '={name}'", "/dev/null"]
                    env, quiet = self._rig.env | {"TERM": "xterm-256color"}, subprocess.DEVNULL
                    with subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet) as client:
                        while client.poll() is None and not leaving.wait(0.5):
                            pass
                        client.kill()

        (thread := threading.Thread(target=attend, daemon=True)).start()
        try:
            yield
        finally:
            leaving.set()
            thread.join()

    def _terminal_of(self, item):
        with contextlib.suppress(*NO_ANSWER, LookupError, TypeError):
            return item.status["agentPod"] and item.status["tmuxSession"]
