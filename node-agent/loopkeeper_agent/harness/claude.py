"""The adapter for Claude Code. Its status file and transcript are undocumented: tests pin the version."""

import asyncio
import json
import re
import uuid
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from loopkeeper_agent.harness.base import Conversation, Launch, Outgoing, Place, Terminal, bracketed
from loopkeeper_agent.harness.coding_agent import CodingAgent, Report
from loopkeeper_agent.harness.framing import framed
from loopkeeper_agent.harness.input_box import InputBox
from loopkeeper_agent.harness.transcripts import Entry, Transcripts, Turn, text_of
from loopkeeper_api.config import Harness
from loopkeeper_api.meta import Json, Model
from loopkeeper_api.session import Activity, Cause

_PREPARE = Path(__file__).with_name("claude.sh").read_text()
_CREDENTIALS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
)
_PROJECT = "workspace"
_ENV = {
    "CLAUDE_CODE_PROJECT_DIR_NAME": _PROJECT,
    "CLAUDE_CODE_DISABLE_ALTERNATE_SCREEN": "1",  # that screen has no scrollback
    "CLAUDE_CODE_DISABLE_AGENT_VIEW": "1",  # it would move the conversation out of the pane, into a daemon
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
}
_SETTINGS = {
    "permissions": {"defaultMode": "default"},  # left alone, it would be auto mode, which asks nobody
    "skipDangerousModePermissionPrompt": True,  # only args can turn that mode on
    "cleanupPeriodDays": 36500,  # or transcripts are deleted after 30 days
}
_ANSWERS = {
    "hasCompletedOnboarding": True,
    "hasSeenAutoDefaultNudge": True,
    "hasSeenAutoDefaultNotice": True,
    "resumeReturnDismissed": True,
}
_ACTIVITY = {"idle": Activity.IDLE, "shell": Activity.IDLE, "waiting": Activity.NEEDS_INPUT}

# `@path` attaches a file. In a paste so does a line that ends in an image's name, which also swallows the Enter.
_ATTACHES = re.compile(
    r"(?<![!-~])(?=@\S)|(?:(?<=\.png|\.jpg|\.gif)|(?<=\.jpeg|\.webp))(?=[\"']?[^\S\n]*(?:$| /| [a-z]:\\))",
    re.IGNORECASE | re.MULTILINE,
)
_ESCAPED = "A backslash was put before each @ that starts a word and after image file names; read it without."
# The model takes a long paste for quoted material unless words outside it ask for more.
_ASK = "\x1b[200~Act on this message: \x1b[201~"
# Ctrl-S and Backspace as escape sequences: next to a long paste, bare control characters are taken for text.
_STASH, _BACKSPACE = "\x1b[115;5u", "\x1b[127u"
_DRAFT = Cause(reason="Draft", message="a person's draft cannot be set aside; attach and submit it or clear it")
_LOCAL = ("<command-", "<local-command-", "<bash-")


class _Status(Model):
    session_id: str
    status: str


class ClaudeAdapter(CodingAgent):
    step_event = "PostToolBatch"

    def __init__(self, place: Place, harness: Harness) -> None:
        self._config = place.dir.home / ".claude"
        self._statuses, self._project = self._config / "sessions", self._config / "projects" / _PROJECT
        super().__init__(place, harness, Transcripts(place.host, self._project, "{}*.jsonl", _meaning))

    def watched(self) -> list[Path]:
        return [self._statuses, self._project]

    async def launch(self, conversation: Conversation, headless: Outgoing | None) -> Launch:
        if not any("apiKeyHelper" in arg for arg in self.harness.args):
            await self.require_credentials(_CREDENTIALS)
        past = await self.resumable(conversation)
        # A new id each time: Claude Code refuses one that has a file, even a file with nothing to resume.
        current = past.id or str(uuid.uuid4())
        await asyncio.gather(self.begin_run(current, headless), self._prepare_home())
        argv = [*(self.harness.command or ["claude"]), *self.harness.args]
        # Hooks come as a plugin, since a second --settings in `args` would replace ours.
        argv += ["--print", "--output-format", "json"] if headless else ["--plugin-dir", str(self.handover.root)]
        answers = [
            json.dumps(_SETTINGS),
            json.dumps(_ANSWERS),
            json.dumps(str(self.place.dir.workspace), ensure_ascii=False),
        ]
        return Launch(
            [*argv, "--resume" if past.id else "--session-id", current],
            Conversation(id=current, used=bool(past.id)),
            through=["sh", "-c", _PREPARE, "claude", *answers],
            env=_ENV | {"CLAUDE_CONFIG_DIR": str(self._config)},
            stdin=_inert(headless) if headless else "",
            lost=past.lost,
            interrupted=past.interrupted and not headless,
        )

    async def _prepare_home(self) -> None:
        jobs = {"SessionStart": "started", self.step_event: "between-steps"}
        hooks = {event: [{"hooks": [self.handover.hook(job)]}] for event, job in jobs.items()}
        stale, *_ = await asyncio.gather(
            self.host.glob(self._statuses, "*"),
            self.host.make_directories(self._config),
            self.host.write(self.handover.root / "hooks" / "hooks.json", json.dumps({"hooks": hooks})),
            self.host.write(self.handover.root / ".claude-plugin" / "plugin.json", '{"name": "loopkeeper"}'),
        )
        await asyncio.gather(*map(self.host.remove, stale))

    async def report(self, terminal: Terminal, box: InputBox | None) -> Report:
        data = await self.host.read(self._statuses / f"{terminal.pid}.json")
        # Behind a wrapper in `command` it has another pid.
        if data is None and (others := await self.host.glob(self._statuses, "[0-9]*.json")):
            data = await self.host.read(min(others, key=lambda path: (len(path.name), path.name)))
        try:
            said = _Status.model_validate_json(data or b"")
        except ValidationError:
            return Report()
        return Report(_ACTIVITY.get(said.status, Activity.BUSY), said.session_id, background=said.status == "shell")

    def obstacle(self, box: InputBox, attached: bool) -> Cause | None:
        # There is room for one stashed draft, and a command does not come back from it by itself.
        if box.draft and (_has_stash(box) or (attached and box.draft.startswith(("!", "/")))):
            return _DRAFT
        return None

    def keystrokes(self, message: Outgoing, box: InputBox, attached: bool) -> str:
        # Also for a box that looked empty: a `!` typed since then would run the message as a shell command.
        # Stashing leaves shell mode on if there is no text, and the backspace ends it.
        return ("" if _has_stash(box) else _STASH) + _BACKSPACE + _ASK + bracketed(_inert(message))


def _has_stash(box: InputBox) -> bool:
    return "draft stashed" in box.footer


def _inert(message: Outgoing) -> str:
    text, escapes = _ATTACHES.subn(r"\\", message.text)
    return framed(replace(message, text=text), _ESCAPED if escapes else "")


def _meaning(line: Json) -> Entry:
    match line:
        case {"isSidechain": True} | {"isMeta": True} | {"isCompactSummary": True}:
            return Entry()
        case {"type": "user", "message": {"content": content}}:
            said = text_of(content)  # without tool results, which have no `text`
            if said.startswith(_LOCAL):
                return Entry()
            return Entry(Turn.OVER) if said.startswith("[Request interrupted") else Entry(Turn.OPEN, said)
        case {"attachment": {"type": "hook_additional_context", "content": content}}:
            return Entry(said=text_of(content))
        case {"attachment": {"type": "queued_command", "prompt": content}}:
            return Entry(said=text_of(content))
        case {"type": "system", "subtype": "turn_duration"} | {"isApiErrorMessage": True}:
            return Entry(Turn.OVER)
        case {"type": "assistant", "message": {"model": model, "stop_reason": stop}} if model != "<synthetic>":
            return Entry(Turn.OPEN if stop in (None, "tool_use") else Turn.OVER)
    return Entry()
