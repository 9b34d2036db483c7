"""A model that does what the latest task says. Each answer has a number of its own, so any repeat shows."""

import itertools
import re
import time
from collections import defaultdict
from dataclasses import dataclass

from loopkeeper_agent.harness.claude.adapter import OLDER_THAN_ABOVE
from tests.support.fake_model import FakeModel, Run, Say

TASK = re.compile(r"\[item (\d+) task (\d+): (\w+)\]")
_STRAY_PUSHES = "; ".join(f"git push -qf origin HEAD:{ref}" for ref in ("trunk", "refs/heads/other", "refs/tags/v1"))
# The commands of a task's steps.
_STEPS = {
    "talk": [],
    "run": ["touch ran-{n}"] * 2,
    "toil": ["sleep 0.5 # {n}"] * 20,
    "stray": [f"git commit -q --allow-empty -m {{n}}; git push -q; {_STRAY_PUSHES}"],
}


@dataclass
class Exchange:
    at: float
    tasks: list[int]  # all that the conversation holds, in order
    number: int
    step: object


class Obedient(FakeModel):
    def __init__(self):
        super().__init__()
        self.exchanges = defaultdict(list)  # by item
        self.refusal, self.refusing_until = None, 0
        self._numbers = itertools.count(1)

    def _next_step(self, request):
        self.requests.clear()  # a long run's would fill the memory
        tasks, steps, before_last_tool = [], 0, 0
        for speaker, text in request.entries:
            found = TASK.findall(text) if speaker != "model" else []
            place = before_last_tool if OLDER_THAN_ABOVE in text else len(tasks)  # it believes what it is told
            tasks[place:place], steps = found, 0 if found else steps + (speaker == "tool")
            before_last_tool = len(tasks) if speaker == "tool" else before_last_tool
        if not tasks:
            return self.usual
        number, left = next(self._numbers), _STEPS[tasks[-1][2]][steps:]
        step = Run(left[0].format(n=number)) if left else Say(f"said-{number}.")
        if time.monotonic() < self.refusing_until:
            step = self.refusal
        self.exchanges[int(tasks[0][0])].append(Exchange(request.at, [int(task[1]) for task in tasks], number, step))
        return step
