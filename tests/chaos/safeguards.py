"""Safeguards that can be switched off, to show that the checker notices. The product has no such switch."""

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
}


def switch_off(rig, name):
    """From the part's next start on."""
    safeguard = ALL[name]
    program = rig.local.libexec / f"loopkeeper-{safeguard.program}"
    real = program.readlink()
    program.unlink()
    program.write_text(
        f"#!{sys.executable}\nimport runpy\nasync def nothing(*_): pass\n{safeguard.patch}\n"
        f"runpy.run_path({str(real)!r}, run_name='__main__')\n"
    )
    program.chmod(0o755)
