"""The real Claude Code and Codex, pointed at a fake model."""

import contextlib
import os
import re

import psutil

from tests.support.echo import Echo, wait_message
from tests.support.programs import node_bin, npm_dir
from tests.support.waiting import until

PACKAGES = {"claude": "@anthropic-ai/claude-code@2.1.358", "codex": "@openai/codex@0.177.3"}
DUMMY_KEY = "sk-dummy-key-for-the-fake-model-0123456789"

_FRAMED = re.compile(r"\[loopkeeper message (?P<id>\w{16})\][^\n]*\n\n(?P<text>.*?)\n\n\[end of message (?P=id)\]", re.S)


def model_credentials(model):
    """Dummy keys and the model's address. It is their proxy too, so that they can reach nothing else."""
    return {
        "ANTHROPIC_API_KEY": DUMMY_KEY,
        "ANTHROPIC_BASE_URL": model.url,
        "OPENAI_API_KEY": DUMMY_KEY,
        "OPENAI_BASE_URL": f"{model.url}/v1",
        "HTTPS_PROXY": model.url,
    }


def harness_config(kind, **settings):
    """A config entry that runs the pinned program."""
    programs = npm_dir(PACKAGES[kind]) / ".bin"
    path = os.pathsep.join([str(programs), str(node_bin()), "/usr/local/bin", "/usr/bin", "/bin"])
    return {
        "kind": kind,
        "command": [str(programs / kind)],
        **settings,
        "env": {"PATH": path} | settings.get("env", {}),
    }


def use_model(rig, model, config=None):
    """Make the rig's `claude` and `codex` harnesses work. `config` is the rest of the config, as for `configure`."""
    config = config or {}
    given = config.get("harnesses", {})
    real = {kind: harness_config(kind, **given.get(kind, {})) for kind in PACKAGES}
    rig.set_credentials(**model_credentials(model))
    rig.configure(config | {"harnesses": given | real})


class Coder(Echo):
    """One work item's session with a real coding agent, as the model and the API server tell of it."""

    def __init__(self, rig, model, kind, ref):
        super().__init__(rig, ref)
        self.model, self.kind = model, kind

    def configure(self, config=None, **settings):
        """`settings` are the harness's own, like `args`."""
        use_model(self.rig, self.model, (config or {}) | {"harnesses": {self.kind: settings}})

    def apply(self, **spec):
        self.rig.apply(self.ref, harness=self.kind, **spec)
        return self

    def start(self, **spec):
        self.apply(**spec)
        if "prompt" in spec:
            self.wait_heard(spec["prompt"])
        return self.wait_activity("Idle")

    @property
    def observed(self):
        return self.status.get("observed", {})

    @property
    def pid(self):
        return self.rig.pane_pid(self.tmux)

    @property
    def screen(self):
        """With the scrollback."""
        return self.rig.screen(self.status.get("tmuxSession"))

    @property
    def messages(self):
        """The texts of the messages in the conversation that the model saw last, in order."""
        heard = self.model.requests[-1].heard if self.model.requests else ""
        return [found["text"] for found in _FRAMED.finditer(heard)]

    def wait(self, condition, what, timeout=60):
        return until(condition, lambda: f"{what}\n{self.messages}\n{self.status}\n{self.screen.strip()}", timeout)

    def wait_heard(self, words):
        return self.wait(lambda: self.model.conversation(words), f"the model to hear {words[:80]!r}")

    def wait_activity(self, activity):
        self.wait(lambda: self.observed.get("activity") == activity, activity)
        return self

    def wait_screen(self, text):
        self.wait(lambda: text in self.screen, f"{text!r} on the screen")

    def wait_messages(self, expected):
        self.wait(lambda: len(self.messages) >= len(expected), f"{len(expected)} messages")
        assert self.messages == expected

    def tell(self, text):
        """Send it, and wait until the model has heard it and the receipt is in."""
        name = self.send(text)
        self.wait_heard(text)
        wait_message(self.rig, name, phase="Delivered")
        return self

    def keys(self, *keys):
        self.rig.tmux("send-keys", "-t", f"={self.tmux}:", *keys)

    def kill(self):
        """SIGKILL, as the kernel would when memory runs out: to the program itself, not to a launcher around it."""
        if process := self.process():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def process(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            if pid := self.pid:
                top = psutil.Process(pid)
                return next((child for child in top.children() if child.name() == self.kind), top)
        return None
