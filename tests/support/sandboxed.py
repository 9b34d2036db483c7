"""Sessions whose harness is a shell that runs each message, for looking at a sandbox from within."""

import contextlib
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.echo import Echo
from tests.support.rig import merged
from tests.support.waiting import until

HARNESS = {
    "kind": "command",
    "command": [sys.executable, "-ISE", str(Path(__file__).with_name("shell_program.py"))],
    "readyPattern": "^> ",
}


@dataclass(frozen=True)
class Ran:
    code: int
    out: str


class Shell(Echo):
    def attempt(self, script):
        tag = f"# {uuid.uuid4().hex}"
        self.send(f"{script}\n{tag}")
        [note] = until(
            lambda: [note for note in self.notes if note.get("message", "").endswith(tag)],
            lambda: f"{script} to end: {self.status}",
        )
        return Ran(note["code"], note["out"].strip())

    def run(self, script):
        ran = self.attempt(script)
        assert ran.code == 0, ran.out
        return ran.out

    @property
    def observed(self):
        return self.status.get("observed", {})


class Shells:
    def __init__(self, rig, repo):
        self.rig, self.repo = rig, repo

    def configure(self, config=None, profile=None):
        base = {"isolation": "sandbox", "defaultHarness": "runs", "harnesses": {"runs": HARNESS}}
        profiles = {"profiles": {"own": {"repositories": [self.repo], **profile}}} if profile else {}
        self.rig.configure(merged(base | profiles, config or {}))

    def __getitem__(self, number):
        return Shell(self.rig, f"github:{self.repo}#{number}")


def processes_in_sandbox(session, program=None):
    """As seen from outside. A process is in there if it sees the session's directory without its record."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(OSError, psutil.Error):
            if program and process.cmdline()[:1] != [program]:
                continue
            seen = Path(f"/proc/{process.pid}/root{session.dir}")
            if (seen / "sandbox").exists() and not (seen / "transcript").exists():
                found.append(process)
    return found
