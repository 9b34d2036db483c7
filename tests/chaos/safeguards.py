"""Safeguards that can be switched off, to show that the checker notices. The product has no such switch."""

import struct
import sys
from typing import NamedTuple


class Safeguard(NamedTuple):
    program: str
    patch: str
    caught_as: str


ALL = {
    "ledger": Safeguard(
        "agent",
        "from loopkeeper_agent.delivery.ledger import Ledger; Ledger.load = nothing",
        "delivered twice",
    ),
    "comment-lookup": Safeguard(
        "operator",
        "from loopkeeper_operator.reports.announcer import Announcer; Announcer._find = nothing",
        "announcements",
    ),
    "process-marks": Safeguard(
        "host",
        "from loopkeeper_agent.host import processes; processes.marked = lambda mark: []",
        "stray process",
    ),
    # These need --coders.
    "denial": Safeguard(
        "agent",
        "from loopkeeper_agent.delivery import sender; read = sender.read_answer\n"
        "sender.read_answer = lambda question, _: read(question, 'allow')",
        "ran without its answer",
    ),
    "answer-order": Safeguard(
        "operator",
        "from loopkeeper_operator.reports.forge import Posted; Posted.is_before = lambda *_: True",
        "answered another question",
    ),
    "reply-record": Safeguard(
        "operator",
        "from loopkeeper_operator.reports import records, replies; replies.Replies._already_said = nothing\n"
        "update, once = records.SessionRecords.update, set()\n"
        "def forgetful(self, session, change):\n"
        "    first = 'prompt_replied' in change(self.of(session)) and session.name not in once\n"
        "    return nothing(once.add(session.name)) if first else update(self, session, change)\n"
        "records.SessionRecords.update = forgetful",
        "posted twice",
    ),
    "interrupt": Safeguard(
        "agent",
        "from loopkeeper_agent.session.record import Record; but = Record.but\n"
        "Record.but = lambda self, **changes: but(self, **changes | {'interrupting': False})",
        "request after a stop",
    ),
    "budget": Safeguard(
        "agent",
        "import dataclasses; from loopkeeper_agent.session import driver; step = driver.next_step\n"
        "driver.next_step = lambda wish, *rest: step(dataclasses.replace(wish, overspending=False), *rest)",
        "request after a budget",
    ),
    "sandbox": Safeguard("agent", "", "pushed outside its branch"),  # the scene leaves it out of the config
    "stage": Safeguard(
        "operator",
        "from loopkeeper_operator.sessions import stage; stage._at_rest = lambda *_: stage._needs_you('Stalled', '')",
        "untrue stage",
    ),
}
_SHIFTED_CLOCK = """
import mmap, time
shift = memoryview(mmap.mmap((file := open({path!r}, "r+b")).fileno(), 8)).cast("q")
from loopkeeper_api.runtime.clock import Clock; Clock.time = lambda _: time.time() + shift[0]
"""


def switch_off(rig, name):
    _patch(rig, ALL[name].program, ALL[name].patch)


def make_clock_shiftable(rig):
    """The operator's."""
    (rig.scratch / "clock").write_bytes(bytes(8))
    _patch(rig, "operator", _SHIFTED_CLOCK.format(path=str(rig.scratch / "clock")))


def shift_clock(rig, seconds):
    with (rig.scratch / "clock").open("r+b") as file:
        file.write(struct.pack("q", seconds))


def _patch(rig, part, code):
    """From the part's next start on."""
    program = rig.local.libexec / f"loopkeeper-{part}"
    if program.is_symlink():
        run = f"runpy.run_path({str(program.readlink())!r}, run_name='__main__')"
        program.unlink()
        program.write_text(f"#!{sys.executable}\nimport runpy\nasync def nothing(*_): pass\n{run}")
        program.chmod(0o755)
    before, _, run = program.read_text().rpartition("\n")
    program.write_text(f"{before}\n{code}\n{run}")
