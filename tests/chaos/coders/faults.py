"""The faults that coding agents, sandboxes and Gitea add."""

import contextlib
import os
import signal
import time

import psutil

from tests.chaos import safeguards
from tests.chaos.faults import Faults
from tests.chaos.people import NO_ANSWER
from tests.support.fake_model import Outage, Refuse, UsageLimit
from tests.support.waiting import until

_STORED = ("session.json", "workspace.json", "messages.jsonl", "events.jsonl", "gateway/*.json")
_NOT_THERE = (*NO_ANSWER, psutil.Error, KeyError, TypeError)  # an item may have no resource or no pane yet


class CoderFaults(Faults):
    """A coding agent takes seconds to start, so those that end one are rarer. The disk is not filled."""

    longest_pause = 1.6

    def __init__(self, rig, proxy, people, chance, journal, model, gitea, sandboxes):
        super().__init__(rig, proxy, people, chance, journal)
        self._model, self._gitea = model, gitea
        del self._weighted["fill the disk"]
        self._weighted |= {
            "kill tmux": (2, self._kill_tmux),
            "kill harness": (6, self._kill_harness),
            "model error": (8, self._refuse),
            "kill Gitea": (2, self._kill_gitea),
            "tear a file": (5, self._tear),
            "clock jump": (3, self._jump),
        }
        if sandboxes:
            self._weighted |= {"kill gateway": (5, self._kill_gateway), "kill sandbox": (3, self._kill_sandbox)}

    def _item(self, roll):
        items = until(lambda: list(self._people.current.values()), "an item")
        return items[int(roll * len(items))]

    def _kill_harness(self, roll):
        with contextlib.suppress(*_NOT_THERE):
            self._item(roll).kill()

    def _refuse(self, roll):
        refusals = [Outage(), Refuse(529, "Overloaded"), UsageLimit(resets_at=int(time.time()) + 3)]
        self._model.refusal = refusals[int(roll * 1000) % len(refusals)]
        self._model.refusing_until = time.monotonic() + roll * 3

    def _kill_gitea(self, _):
        with self._gitea.lock:
            self._gitea.stop()
            self._gitea.start()

    def _kill_gateway(self, _):
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(self._rig.pid("session-host")).children():
                if "loopkeeper_agent.gateway.main" in child.cmdline():
                    child.kill()

    def _kill_sandbox(self, roll):
        with contextlib.suppress(*_NOT_THERE):
            harness = self._item(roll).process()
            boxes = [each for each in (harness.parents() if harness else []) if each.name() == "bwrap"]
            for box in boxes[:1]:
                box.kill()

    def _tear(self, roll):
        """The writers die in mid-write: a log gains half a line, and a file that is replaced keeps its first half."""
        files = sorted(path for pattern in _STORED for path in self._item(roll).dir.glob(pattern))
        self._kill_gateway(roll)
        for part in ("node-agent", "session-host"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._rig.pid(part), signal.SIGKILL)
        for path in files[int(roll * 1000) % len(files) :][:1] if files else []:
            data = path.read_bytes()
            last = data.rstrip(b"\n").rpartition(b"\n")[2]
            path.write_bytes(data + last[: len(last) // 2] if path.suffix == ".jsonl" else data[: len(data) // 2])
            print(f"  tore {path}", file=self._journal)

    def _jump(self, roll):
        """The operator's, against those of the API server, the forges and the node. Then it is set right."""
        safeguards.shift_clock(self._rig, (-3600, -120, 120, 3600)[int(roll * 1000) % 4])
        self._later(roll * 6, lambda: safeguards.shift_clock(self._rig, 0))
