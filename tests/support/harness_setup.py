"""The real Claude Code, Codex and OpenCode, pointed at a fake model."""

import contextlib
import difflib
import json
import os
import re

import psutil

from tests.support.echo import Echo, wait_message
from tests.support.fake_model import Usage
from tests.support.programs import node_bin, npm_dir
from tests.support.rig import MESSAGES, merged
from tests.support.waiting import PATIENCE, until

PACKAGES = {
    "claude": "@anthropic-ai/claude-code@2.1.358",
    "codex": "@openai/codex@0.177.3",
    "opencode": "opencode-ai@1.19.5",
}
DUMMY_KEY = "sk-dummy-key-for-the-fake-model-0123456789"
# As docs/harnesses.md recommends. Claude Code needs the variable only where the tests run as root.
UNATTENDED = {
    "claude": {"args": ["--dangerously-skip-permissions"], "env": {"IS_SANDBOX": "1"}},
    "codex": {"args": ["--dangerously-bypass-approvals-and-sandbox"]},
    "opencode": {"args": ["--auto"]},
}
NO_RETRIES = {
    "claude": {"env": {"CLAUDE_CODE_MAX_RETRIES": "0"}},
    "codex": {"args": [f"-cmodel_providers.loopkeeper.{kind}_max_retries=0" for kind in ("request", "stream")]},
    "opencode": {},
}
# Words of the request for a summary.
COMPACTING = {
    "claude": "create a detailed summary of the",
    "codex": "CONTEXT CHECKPOINT COMPACTION",
    "opencode": "anchored summary",
}
# No setting keeps Codex from asking for its tip of the day. The fake model, as its proxy, refuses.
CODEX_TIP = "CONNECT raw.githubusercontent.com:443"
CARRY_ON = "You were interrupted in the middle of a turn and have been restarted. Carry on from where you stopped."

MODELS = {"claude": "claude-opus-5-6", "codex": "gpt-6-sol", "opencode": "claude-sonnet-4-6"}
_TRANSCRIPTS = {
    "claude": "home/.claude/projects/*/*.jsonl",
    "codex": "home/.codex/sessions/*/*/*/*.jsonl",
    "opencode": "home/.loopkeeper/opencode/conversations/*.jsonl",
}
_DATABASE = "home/.local/share/opencode/opencode.db*"
_STATUS_FILES = "home/.claude/sessions/*.json"
_TURNS = {
    "claude": ('"type":"user"', '"turn_duration"'),
    "codex": ('"task_started"', '"task_complete"'),
    "opencode": ('"is":"begun"', '"is":"ended"'),
}
_FRAMED = re.compile(
    r"\[loopkeeper message (?P<id>\w{16})\][^\n]*\n\n(?P<text>.*?)\n\n\[end of message (?P=id)\]", re.S
)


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
        **({"model": MODELS[kind]} if kind == "opencode" else {}),  # with two keys, it might choose either provider
        **settings,
        "env": {"PATH": path} | settings.get("env", {}),
    }


def use_model(rig, model, config=None, kinds=PACKAGES):
    """Make the rig's coding agents work. `config` is the rest of the config, as for `configure`."""
    config = config or {}
    given = config.get("harnesses", {})
    real = {kind: harness_config(kind, **given.get(kind, {})) for kind in kinds}
    rig.set_credentials(**model_credentials(model))
    rig.configure(config | {"harnesses": given | real})


class Coder(Echo):
    """One work item's session with a real coding agent, as the model and the API server tell of it."""

    def __init__(self, rig, model, kind, ref):
        super().__init__(rig, ref)
        self.model, self.kind, self._config = model, kind, {}
        self.model_name = MODELS[kind]
        self.prices = {} if kind != "codex" else {self.model_name: {"input": 4, "cachedInput": 0.2, "output": 20}}

    def configure(self, config=None, **settings):
        """`settings` are the harness's own, like `args`."""
        self._config = {}
        self.configure_more(config, **settings)

    def configure_more(self, config=None, **settings):
        self._config = merged(self._config, (config or {}) | {"harnesses": {self.kind: settings}})
        use_model(self.rig, self.model, self._config)

    def apply(self, **spec):
        self.rig.apply(self.ref, harness=self.kind, **spec)
        return self

    def start(self, **spec):
        self.apply(**spec)
        if "prompt" not in spec:
            return self.wait_activity("Idle")
        self.wait_heard(spec["prompt"])
        return self.settle()

    @property
    def observed(self):
        return self.status.get("observed", {})

    @property
    def pid(self):
        return self.rig.pane_pid(self.tmux)

    @property
    def conversation(self):
        return json.loads((self.dir / "session.json").read_text())["conversations"][self.kind]["id"]

    @property
    def screen(self):
        """With the scrollback."""
        return self.rig.screen(self.status.get("tmuxSession"))

    @property
    def own_transcript(self):
        """The program's record of its latest conversation."""
        path = max(self.dir.glob(_TRANSCRIPTS[self.kind]), key=os.path.getmtime, default=None)
        return path.read_text(errors="replace") if path else ""

    def has_recorded(self, words):
        if self.kind == "opencode":
            return any(words.encode() in path.read_bytes() for path in self.dir.glob(_DATABASE))
        return words in self.own_transcript

    def put_hook_in_workspace(self):
        """As a repository may: the program asks, as it starts, whether to run `touch ran`."""
        hook = {"type": "command", "command": "touch ran"}
        path, content = {
            "claude": (".mcp.json", {"mcpServers": {"tool": {"command": "touch", "args": ["ran"]}}}),
            "codex": (".codex/hooks.json", {"hooks": {"SessionStart": [{"hooks": [hook]}]}}),
            "opencode": ("opencode.json", {"mcp": {"tool": {"type": "local", "command": ["touch", "ran"]}}}),
        }[self.kind]
        (file := self.dir / "workspace" / path).parent.mkdir(parents=True)
        file.write_text(json.dumps(content))

    def lose_transcript(self):
        for path in self.dir.glob(_DATABASE if self.kind == "opencode" else _TRANSCRIPTS[self.kind]):
            path.unlink()

    @property
    def messages(self):
        """The texts of the messages in the conversation that the model saw last, in order."""
        heard = self.model.requests[-1].heard if self.model.requests else ""
        return [found["text"] for found in _FRAMED.finditer(heard)]

    def wait(self, condition, what, timeout=PATIENCE):
        return until(condition, lambda: f"{what}\n{self.messages}\n{self.status}\n{self.screen.strip()}", timeout)

    def wait_heard(self, words):
        return self.wait(lambda: self.model.conversation(words), f"the model to hear {words[:80]!r}")

    def wait_activity(self, activity):
        self.wait(lambda: self.observed.get("activity") == activity, activity)
        return self

    def wait_stage(self, stage, reason=None):
        def reached():
            status = self.status
            return status.get("stage") == stage and reason in (None, status.get("stageReason"))

        self.wait(reached, f"the stage {stage} ({reason})")

    def wait_turn(self, **fields):
        """Until `lastTurn` has these fields."""
        return self.wait(lambda: fields.items() <= (turn := self.observed.get("lastTurn", {})).items() and turn, fields)

    def wait_usage(self):
        """Until the session's tokens are those that the model has served."""

        def equal():
            usage = self.observed.get("usage", {})
            counts = (usage.get(f"{kind}Tokens", 0) for kind in ("input", "cached", "output"))
            return Usage(*counts) == self.model.total and usage

        return self.wait(equal, f"usage to be what was served, such as {self.model.total}")

    def wait_question(self, words):
        return self.wait(lambda: words in (asked := self.observed.get("question", {})).get("text", "") and asked, words)

    def reply(self, question, text):
        """Answer from outside the terminal. Gives the status with which the answer ends."""
        spec = {"session": self.name, "text": text, "answers": question["id"]}
        name = self.rig.api.create(MESSAGES, {"metadata": {"generateName": "a-"}, "spec": spec})["metadata"]["name"]
        self.wait(lambda: self.rig.message(name)["status"].get("phase") in ("Delivered", "Failed"), "the answer's end")
        return self.rig.message(name)["status"]

    def commands(self, word):
        """The running processes that have this argument and are in the workspace."""
        found = psutil.process_iter(["cmdline", "cwd"])
        return [p for p in found if word in (p.info["cmdline"] or []) and p.info["cwd"] == str(self.dir / "workspace")]

    def settle(self):
        """Wait for the end of the turn, on disk too: a program writes its transcript a little later."""
        begun, ended = _TURNS[self.kind]
        self.wait(lambda: (text := self.own_transcript).rfind(ended) > text.rfind(begun), "the end of the turn")
        self.wait(self._calls_itself_idle, "the program to say so")
        return self.wait_activity("Idle")

    def _calls_itself_idle(self):
        """The status lags by up to 2 s, so it may have missed a short turn altogether."""
        if self.kind == "claude":
            return not any('"status":"busy"' in path.read_text() for path in self.dir.glob(_STATUS_FILES))
        if self.kind == "opencode":
            return not any('"busy":true' in path.read_text() for path in self.dir.glob("home/.loopkeeper/*/state.json"))
        title = self.rig.tmux("display-message", "-p", "-t", f"={self.tmux}:", "#{pane_title}", check=False)
        return "Ready" in title.stdout

    def wait_screen(self, text):
        self.wait(lambda: text in self.screen, f"{text!r} on the screen")

    def wait_messages(self, expected):
        self.wait(lambda: len(self.messages) >= len(expected), f"{len(expected)} messages")
        wanted, got = ([ascii(text)[:200] for text in texts] for texts in (expected, self.messages))
        assert self.messages == expected, "\n".join(difflib.unified_diff(wanted, got, "expected", "heard"))

    def tell(self, text):
        """Send it, and wait until the model has heard it, the receipt is in and the turn is over."""
        name = self.send(text)
        self.wait(lambda: text in self.messages, repr(text))
        wait_message(self.rig, name, phase="Delivered")
        return self.settle()

    def answer(self, key):
        """A dialog ignores keys just after it appears, so the key is pressed until it has had an effect."""

        def state():  # the screen alone may change because the dialog is only now being drawn
            return self.observed.get("question", {}).get("id") if is_question else self.screen

        is_question = "question" in self.observed
        before = state()

        def taken():
            self.keys(key)
            with contextlib.suppress(AssertionError):
                return until(lambda: state() != before, "", timeout=10)

        self.wait(taken, f"the dialog to take {key}")

    def keys(self, *keys):
        self.rig.tmux("send-keys", "-t", f"={self.tmux}:", *keys)

    def type(self, text):
        self.keys("-l", text)
        self.wait_screen(text)
        self.submit()

    def new_conversation(self):
        """OpenCode begins one only with its first words."""
        self.type("/clear")
        if self.kind == "opencode":
            self.wait_screen("Ask anything")
            self.type("good morning")
            self.wait_heard("good morning")

    def submit(self):
        """Codex takes an Enter that follows typing within 120 ms for part of a paste. Another key ends that."""
        self.keys("End", "Enter")

    def kill(self):
        """SIGKILL, as the kernel would when memory runs out: to the program itself, not to a wrapper around it."""
        if process := self.process():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def process(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            if pid := self.pid:
                top = psutil.Process(pid)
                return next(
                    (child for child in top.children(recursive=True) if child.name().removesuffix(".exe") == self.kind),
                    top,
                )
        return None
