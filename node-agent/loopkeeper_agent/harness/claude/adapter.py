"""The adapter for Claude Code: starting it, and what goes in through its terminal."""

import asyncio
import json
import re
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from loopkeeper_agent.harness.base import Conversation, Launch, Outgoing, Place, Terminal, bracketed
from loopkeeper_agent.harness.claude import options
from loopkeeper_agent.harness.claude.plugin import Plugin
from loopkeeper_agent.harness.claude.records import Records
from loopkeeper_agent.harness.claude.turns import meaning
from loopkeeper_agent.harness.coding_agent import CodingAgent, Report
from loopkeeper_agent.harness.framing import framed, header
from loopkeeper_agent.harness.handover import IN_TURN
from loopkeeper_agent.harness.input_box import InputBox
from loopkeeper_agent.harness.own_branch import own_branch
from loopkeeper_agent.harness.reading import Asked, Reading
from loopkeeper_agent.harness.transcripts import Transcripts
from loopkeeper_agent.harness.versions import require_version
from loopkeeper_api.answers import Answer
from loopkeeper_api.config import Harness
from loopkeeper_api.meta import Json, Model
from loopkeeper_api.session import Activity, Cause

_PREPARE = Path(__file__).with_name("prepare.sh").read_text()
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
    "CLAUDE_CODE_DISABLE_TERMINAL_TITLE": "1",  # which takes a paid request whose tokens it does not report
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
}
_WITHOUT_PLUGINS = ("--bare", "--safe-mode")
_ASKS_NOBODY = ("--permission-prompt-tool", "--permission-prompts", *_WITHOUT_PLUGINS)
_SETTINGS = {
    "permissions": {"defaultMode": "default"},  # left alone, it would be auto mode, which asks nobody
    "useAutoModeDuringPlan": False,
    "skipDangerousModePermissionPrompt": True,  # only the config can turn that mode on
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
# A hook's output goes just before the model's next answer. If the turn breaks off first, that is below the next prompt.
OLDER_THAN_ABOVE = "Any message between your last tool result and this one is newer than this one."
# Ctrl-S and Backspace as escape sequences: next to a long paste, bare control characters are taken for text.
_STASH, _BACKSPACE = "\x1b[115;5u", "\x1b[127u"
_ESCAPE = "\x1b[27u"
# While the box has text, Escape does not take the prompt back out of the conversation and put it there.
_PLACEHOLDER = "\x1b[200~.\x1b[201~"
_STOPS_IN = 0.5
# It looks at the box after it has turned idle and told the plugin, so the placeholder stays until a moment later.
_TELLS_IN, _LOOKS_IN = 1.0, 0.1
_DRAFT = Cause(reason="Draft", message="a person's draft cannot be set aside; attach and submit it or clear it")


class _Status(Model):
    session_id: str
    status: str


class ClaudeAdapter(CodingAgent):
    step_event = "PostToolBatch"
    step_note = f"{IN_TURN} {OLDER_THAN_ABOVE}"
    reports_usage = True
    model_without_cost = None

    def __init__(self, place: Place, harness: Harness) -> None:
        self._config = place.dir.home / ".claude"
        self._statuses, self._project = self._config / "sessions", self._config / "projects" / _PROJECT
        super().__init__(place, harness, Transcripts(place.host, self._project, "{}*.jsonl", meaning))
        self._plugin = Plugin(place, self.handover.root)
        self._records = Records(place.host, self._project)

    def watched(self) -> list[Path]:
        return [self._statuses, self._project, self._plugin.exchange]

    async def launch(self, conversation: Conversation, headless: Outgoing | None) -> Launch:
        if not any("apiKeyHelper" in arg for arg in self.harness.args):
            await self.require_credentials(_CREDENTIALS)
        await require_version(self.place, self.harness, self.wrapper)
        past = await self.resumable(conversation)
        # A new id each time: Claude Code refuses one that has a file, even a file with nothing to resume.
        current = past.id or str(uuid.uuid4())
        await asyncio.gather(self.begin_run(current, headless), self._prepare_home())
        branch = await own_branch(self.place) if options.permissions(self.harness) == "edits" else None
        argv = options.arguments(self.harness, branch)
        # Hooks come as a plugin, since a second --settings in `args` would replace ours.
        argv += ["--plugin-dir", str(self._plugin.directory)]
        argv += ["--print", "--output-format", "json"] if headless else []
        if headless and not options.gives(self.harness, *_ASKS_NOBODY):
            argv += self._plugin.headless_arguments()
        answers = [
            json.dumps(_SETTINGS),
            json.dumps(_ANSWERS),
            json.dumps(str(self.place.dir.workspace), ensure_ascii=False),
        ]
        return Launch(
            [*argv, "--resume" if past.id else "--session-id", current],
            Conversation(id=current, used=bool(past.id)),
            through=["sh", "-c", _PREPARE, "claude", *answers],
            env=_ENV | {"CLAUDE_CONFIG_DIR": str(self._config)} | options.environment(self.harness, branch),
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
            self._plugin.install(hooks),
        )
        await asyncio.gather(*map(self.host.remove, stale))

    async def read(self, cursor: Json) -> Reading:
        meter = None if options.gives(self.harness, *_WITHOUT_PLUGINS) else await self._plugin.meter()
        return await self._records.read(cursor, meter)

    async def question(self) -> Asked | None:
        return await self._plugin.question()

    async def answer(self, terminal: Terminal | None, asked: Asked, answer: Answer, message: Outgoing) -> bool:
        return await self._plugin.answer(asked, answer, message)

    async def interrupt(self, terminal: Terminal) -> None:
        await self._plugin.stop_work()
        match (await self.report(terminal, None)).activity:
            case Activity.NEEDS_INPUT:
                await terminal.paste(_ESCAPE)
            case Activity.BUSY:
                await self._escape_from_turn(terminal)

    async def _escape_from_turn(self, terminal: Terminal) -> None:
        earlier = await self._plugin.meter()

        async def gave_way() -> bool:
            return (await self.report(terminal, None)).activity is not Activity.BUSY

        async def told_plugin() -> bool:
            meter = await self._plugin.meter()
            return not earlier or bool(meter and meter.stopped_at != earlier.stopped_at)

        await terminal.paste(_PLACEHOLDER + _ESCAPE)
        # Waiting also keeps a second Escape from following so soon that the two open a menu.
        if await _within(_STOPS_IN, gave_way):
            await _within(_TELLS_IN, told_plugin)
            await asyncio.sleep(_LOOKS_IN)
        await terminal.paste(_BACKSPACE)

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
        ask = "" if message.compact else _ASK
        return ("" if _has_stash(box) else _STASH) + _BACKSPACE + ask + bracketed(_inert(message))


async def _within(seconds: float, happened: Callable[[], Awaitable[bool]]) -> bool:
    deadline = time.monotonic() + seconds
    while not await happened():
        if time.monotonic() >= deadline:
            return False
        await asyncio.sleep(0.02)
    return True


def _has_stash(box: InputBox) -> bool:
    return "draft stashed" in box.footer


def _inert(message: Outgoing) -> str:
    if message.compact:
        return f"/compact {header(message)}"
    text, escapes = _ATTACHES.subn(r"\\", message.text)
    return framed(replace(message, text=text), _ESCAPED if escapes else "")
