"""Running echo_program.py as a harness, and reading what it noted."""

import json
import sys
from pathlib import Path

import psutil

from loopkeeper_api import names, workitem
from tests.support.waiting import PATIENCE, until

PROGRAM = [sys.executable, "-ISE", str(Path(__file__).with_name("echo_program.py"))]


def harness(*args, **more):
    return {"kind": "command", "command": [*PROGRAM, *map(str, args)], "readyPattern": "^> ", **more}


def config(*args, **more):
    """Makes it the default harness."""
    return {"defaultHarness": "echo", **more, "harnesses": {"echo": harness(*args), **more.get("harnesses", {})}}


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def condition(session, kind):
    return next((c for c in session["status"].get("conditions", []) if c["type"] == kind), {})


class Echo:
    """One work item's session, as its harness and the API server tell of it."""

    def __init__(self, rig, ref, name=None):
        self.rig, self.ref = rig, ref
        self.name = name or names.resource_name(workitem.parse(ref))
        self.dir = rig.session_dir(ref)

    def start(self, **spec):
        before = len(self.starts)
        self.rig.apply(self.ref, self.name, **spec)
        self.wait_starts(before + 1)
        self.rig.wait_phase(self.name, "Running")
        return self

    @property
    def status(self):
        return self.rig.session(self.name)["status"]

    @property
    def tmux(self):
        return self.status["tmuxSession"]

    @property
    def notes(self):
        log = self.dir / "home/log.jsonl"
        return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []

    @property
    def starts(self):
        return [note for note in self.notes if "pid" in note]

    @property
    def pid(self):
        return self.starts[-1]["pid"]

    @property
    def messages(self):
        return [note["message"] for note in self.notes if "message" in note]

    @property
    def transcript(self):
        return b"".join(path.read_bytes() for path in sorted((self.dir / "transcript").glob("[0-9]*"))).decode()

    def wait(self, condition, what):
        return until(condition, lambda: f"{what}: {self.rig.session(self.name)}")

    def wait_starts(self, count, timeout=PATIENCE):
        until(lambda: len(self.starts) >= count, lambda: f"start {count} of {self.ref}: {self.status}", timeout)
        return self.pid

    def wait_messages(self, expected):
        until(lambda: len(self.messages) >= len(expected), lambda: f"{expected}, not {self.messages}: {self.status}")
        assert self.messages == expected

    def wait_reason(self, reason, kind="Ready"):
        def found():
            current = condition(self.rig.session(self.name), kind)
            return current if current.get("reason") == reason else None

        return until(found, lambda: f"{kind} to say {reason}: {self.status}")

    def set_state(self, state):
        self.rig.patch(self.name, state=state)
        self.rig.kubectl("wait", "--for=condition=Ready", f"--timeout={PATIENCE}s", f"wis/{self.name}")

    def send(self, text, name=None):
        return self.rig.send(self.name, text, name)

    def events(self, reason):
        selector = f"involvedObject.name={self.name},reason={reason}"
        return [event["message"] for event in self.rig.api.list("events", fieldSelector=selector)]


def wait_message(rig, name, **expected):
    """Wait until the message's status has these fields, and return it."""

    def reached():
        status = rig.message(name)["status"]
        return status if expected.items() <= status.items() else None

    return until(reached, lambda: f"{name} to have {expected}: {rig.message(name)['status']}")
