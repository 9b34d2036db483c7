"""The adapter for Codex. Its terminal title and its transcript, the rollout, tell what it is doing."""

import hashlib
import json
import re
import time
from pathlib import Path

from loopkeeper_agent.harness.base import Conversation, Launch, Outgoing, Place, Terminal, bracketed
from loopkeeper_agent.harness.coding_agent import STARTING, CodingAgent, Report
from loopkeeper_agent.harness.framing import framed
from loopkeeper_agent.harness.input_box import InputBox
from loopkeeper_agent.harness.transcripts import Entry, Transcripts, Turn, text_of
from loopkeeper_api.config import Harness
from loopkeeper_api.meta import Json
from loopkeeper_api.session import Activity, Cause

_PREPARE = Path(__file__).with_name("codex.sh").read_text()
_CREDENTIALS = ("OPENAI_API_KEY", "CODEX_API_KEY")
_OWN_PROVIDER = re.compile(r"model_provider\s*=|^--oss$")
_SETTINGS = (
    # The built-in provider wants a login even when there is a key. codex.sh fills in the two empty values.
    "model_provider=loopkeeper",
    "model_providers.loopkeeper.name=loopkeeper",
    "model_providers.loopkeeper.base_url=",
    "model_providers.loopkeeper.env_key=",
    'tui.terminal_title=["activity","run-state","thread-id"]',
    "tui.show_tooltips=false",
    "tui.resume_cwd=current",
    "notice.hide_rate_limit_model_nudge=true",
    "check_for_update_on_startup=false",
    "analytics.enabled=false",
    "features.plugins=false",  # it would download their catalogue for each session
)
# Codex starts with a dialog that offers a model's successor, unless it is told that this very offer was seen.
SUCCESSORS = {
    "gpt-5.5": "gpt-6-sol",
    "gpt-5.6-sol": "gpt-6-sol",
    "gpt-5.6-terra": "gpt-6-sol",
    "gpt-5.6-luna": "gpt-6-luna",
}
_ROLLOUTS = "*/*/*/rollout-????-??-??T??-??-??-{}*.jsonl"
_ID_LENGTH = 36
_TITLE = re.compile(r"(?P<state>Action Required|\w+) \| (?P<thread>[0-9a-f]{8}-[0-9a-f-]+)")
_BACKGROUND = re.compile(r" *\d+ background terminals? running")
_ACTIVITY = {"Starting": None, "Ready": Activity.IDLE, "Action Required": Activity.NEEDS_INPUT}

# Ctrl-C moves a draft into the history, from where Up fetches it. The space before it closes any popup and makes
# sure that there is a draft, since Ctrl-C would otherwise quit or interrupt. Each Ctrl-E goes to a line's end.
_SET_ASIDE = "\x05" * 200 + "\x1b[200~ \x1b[201~\x03"
_BRING_BACK = "\x1b[A\x1b[A\x7f"
# Just after it calls itself ready, Codex may still hold an Enter back, and then the keys that follow cancel it.
_SETTLES_IN = 3.0
_ELSEWHERE = Cause(reason="InputHidden", message="a side conversation or a subagent is on screen; attach and go back")


class CodexAdapter(CodingAgent):
    step_event = "PostToolUse"

    def __init__(self, place: Place, harness: Harness) -> None:
        self._home = place.dir.home / ".codex"
        super().__init__(place, harness, Transcripts(place.host, self._home / "sessions", _ROLLOUTS, _meaning))
        self._is_main: dict[str, bool] = {}
        self._elsewhere = False
        self._first_ready = (0, 0.0)  # the pid, and when

    def watched(self) -> list[Path]:
        return [self.handover.directory]

    async def launch(self, conversation: Conversation, headless: Outgoing | None) -> Launch:
        if not any(map(_OWN_PROVIDER.search, self.harness.args)):
            await self.require_credentials(_CREDENTIALS)
        past = await self.resumable(conversation)
        thread = max(await self.transcripts.sizes(past.id)).stem[-_ID_LENGTH:] if past.id else None
        await self.host.make_directories(self._home)
        await self.begin_run(thread, headless)
        trust = f"projects={_toml({str(self.place.dir.workspace): {'trust_level': 'trusted'}})}"
        seen = f"notice.model_migrations={_toml(SUCCESSORS)}"
        argv = [*(self.harness.command or ["codex"])]
        argv += [word for setting in (*_SETTINGS, trust, seen, *self._hooks()) for word in ("-c", setting)]
        resume = ["resume", thread] if thread else []
        if headless:
            argv += [*self.harness.args, "exec", "--skip-git-repo-check", *resume, "-"]
        else:
            # A daemon would go on with the turn after the pane is killed.
            argv += ["--no-daemon", "--no-alt-screen", *self.harness.args, *resume]
        return Launch(
            argv,
            Conversation(id=thread, used=bool(thread)),
            through=["sh", "-c", _PREPARE, "codex"],
            env={"CODEX_HOME": str(self._home)},
            stdin=framed(headless) if headless else "",
            lost=past.lost,
            interrupted=past.interrupted and not headless,
        )

    def _hooks(self) -> list[str]:
        """Ours, each with the hash that marks it as trusted. A repository's hooks still need a person's yes."""
        settings, trusted = [], {}
        for event, name, job in (
            ("SessionStart", "session_start", "started"),
            ("UserPromptSubmit", "user_prompt_submit", "started"),  # so that we hear of a person's turn
            (self.step_event, "post_tool_use", "between-steps"),
        ):
            handler = self.handover.hook(job)
            identity = {"event_name": name, "hooks": [handler | {"async": False}]}
            canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
            digest = hashlib.sha256(canonical.encode()).hexdigest()
            trusted[f"/<session-flags>/config.toml:{name}:0:0"] = {"trusted_hash": f"sha256:{digest}"}
            settings.append(f"hooks.{event}=[{{hooks=[{_toml(handler)}]}}]")
        return [*settings, f"hooks.state={_toml(trusted)}"]

    async def report(self, terminal: Terminal, box: InputBox | None) -> Report:
        title = _TITLE.search(terminal.title)
        if not title:
            return Report()
        activity, thread = _ACTIVITY.get(title["state"], Activity.BUSY), title["thread"]
        if activity and self._first_ready[0] != terminal.pid:
            self._first_ready = terminal.pid, time.monotonic()
        if box and "from main thread" in box.footer:
            self._is_main[thread] = False
        if thread not in self._is_main and box:
            self._is_main[thread] = not await self._is_subagent(thread)
        self._elsewhere = not self._is_main.get(thread)
        background = bool(box and _BACKGROUND.match(box.header))
        return Report(activity, None if self._elsewhere else thread, background)

    async def _is_subagent(self, thread: str) -> bool:
        if (await self.handover.conversation() or "").startswith(thread):
            return False
        for path in await self.transcripts.sizes(thread):
            return b'"source":{"subagent"' in (await self.host.read(path) or b"").partition(b"\n")[0]
        return False

    def obstacle(self, box: InputBox, attached: bool) -> Cause | None:
        if (box.draft or attached) and time.monotonic() < self._first_ready[1] + _SETTLES_IN:
            return STARTING
        return _ELSEWHERE if self._elsewhere else None

    def keystrokes(self, message: Outgoing, box: InputBox, attached: bool) -> str:
        paste = bracketed(framed(message))
        # Somebody who is attached may have begun to type since we looked.
        return _SET_ASIDE + paste + _BRING_BACK if box.draft or attached else paste


def _toml(table: Json) -> str:
    def value(item: object) -> str:
        return _toml(item) if isinstance(item, dict) else json.dumps(item, ensure_ascii=False)

    return "{" + ",".join(f"{value(key)}={value(item)}" for key, item in table.items()) + "}"


def _meaning(line: Json) -> Entry:
    match line["payload"]:
        case {"type": "message", "role": "user" | "developer", "content": content} if line["type"] == "response_item":
            return Entry(said=text_of(content))
        case {"type": "task_started"}:
            return Entry(Turn.OPEN)
        case {"type": "task_complete" | "turn_aborted"}:
            return Entry(Turn.OVER)
    return Entry()
