"""The adapter for Codex. Its terminal title and its rollouts tell what it does, and the bridge what it asks."""

import asyncio
import hashlib
import json
import re
import time
from dataclasses import asdict
from pathlib import Path

from loopkeeper_agent.harness.base import Attempt, Conversation, Launch, Outgoing, Place, Receipt, Terminal, bracketed
from loopkeeper_agent.harness.codex.link import BridgeLink
from loopkeeper_agent.harness.codex.options import options, toml
from loopkeeper_agent.harness.codex.questions import in_words
from loopkeeper_agent.harness.codex.rollout import ROLLOUTS, RolloutReader, meaning, thread_of
from loopkeeper_agent.harness.coding_agent import CodingAgent, Report
from loopkeeper_agent.harness.framing import framed
from loopkeeper_agent.harness.input_box import InputBox, input_box
from loopkeeper_agent.harness.own_branch import own_branch
from loopkeeper_agent.harness.reading import Asked, Reading
from loopkeeper_agent.harness.recording_agent import STARTING
from loopkeeper_agent.harness.transcripts import Transcripts
from loopkeeper_agent.harness.versions import require_version
from loopkeeper_api.answers import Answer
from loopkeeper_api.config import Harness
from loopkeeper_api.meta import Json
from loopkeeper_api.session import Activity, Cause
from loopkeeper_api.turns import QuestionKind

_PREPARE = Path(__file__).with_name("prepare.sh").read_text()
_CREDENTIALS = ("OPENAI_API_KEY", "CODEX_API_KEY")
_OWN_PROVIDER = re.compile(r"model_provider\s*=|^--oss$")
_SETTINGS = (
    # The built-in provider wants a login even when there is a key. prepare.sh fills in the two empty values.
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
    "features.default_mode_request_user_input=true",  # or it can offer a choice only in plan mode
    "suppress_unstable_features_warning=true",
)
# Codex starts with a dialog that offers a model's successor, unless it is told that this very offer was seen.
SUCCESSORS = {
    "gpt-5.5": "gpt-6-sol",
    "gpt-5.6-sol": "gpt-6-sol",
    "gpt-5.6-terra": "gpt-6-sol",
    "gpt-5.6-luna": "gpt-6-luna",
}
_TITLE = re.compile(r"(?P<state>Action Required|\w+) \| (?P<thread>[0-9a-f]{8}-[0-9a-f-]+)")
_BACKGROUND = re.compile(r" *\d+ background terminals? running")
_ACTIVITY = {"Starting": None, "Ready": Activity.IDLE, "Action Required": Activity.NEEDS_INPUT}

# Ctrl-C moves a draft into the history, from where Up fetches it. The space before it closes any popup and makes
# sure that there is a draft, since Ctrl-C would otherwise quit or interrupt. Each Ctrl-E goes to a line's end.
_SET_ASIDE = "\x05" * 200 + "\x1b[200~ \x1b[201~\x03"
_BRING_BACK = "\x1b[A\x1b[A\x7f"
# Just after it calls itself ready, Codex may still hold an Enter back, and then the keys that follow cancel it.
_SETTLES_IN = 3.0
_ESCAPE = "\x1b[27u"  # a bare one would make the next key an Alt key
_PLAN_DIALOG = "Implement this plan?"
_ELSEWHERE = Cause(reason="InputHidden", message="a side conversation or a subagent is on screen; attach and go back")


class CodexAdapter(CodingAgent):
    step_event = "PostToolUse"
    reports_usage = True

    def __init__(self, place: Place, harness: Harness) -> None:
        self._home = place.dir.home / ".codex"
        super().__init__(place, harness, Transcripts(place.host, self._home / "sessions", ROLLOUTS, meaning))
        self._bridge = BridgeLink(place, self.handover.root)
        self._growing: list[Path] = []  # the directories of the rollouts that were last written to
        self._is_main: dict[str, bool] = {}
        self._elsewhere = False
        self._first_ready = (0, 0.0)  # the pid, and when

    def watched(self) -> list[Path]:
        return [self.handover.directory, self._bridge.directory, *self._growing]

    async def launch(self, conversation: Conversation, headless: Outgoing | None) -> Launch:
        if not any(map(_OWN_PROVIDER.search, self.harness.args)):
            await self.require_credentials(_CREDENTIALS)
        await require_version(self.place, self.harness, self.wrapper)
        past = await self.resumable(conversation)
        thread = await self._whole_id(past.id) if past.id else None
        await asyncio.gather(
            self.host.make_directories(self._home), self.begin_run(thread, headless), self._bridge.reset()
        )
        trust = f"projects={toml({str(self.place.dir.workspace): {'trust_level': 'trusted'}})}"
        seen = f"notice.model_migrations={toml(SUCCESSORS)}"
        chosen, through = options(self.harness), ["sh", "-c", _PREPARE, "codex"]
        argv = [*(self.harness.command or ["codex"])]
        argv += [word for setting in (*_SETTINGS, trust, seen, *self._hooks()) for word in ("-c", setting)]
        argv += chosen.shared
        resume, compacts = ["resume", thread] if thread else [], bool(headless and headless.compact)
        if chosen.bridged:
            terminal = ["--no-alt-screen", "--cd", str(self.place.dir.workspace), *chosen.terminal, *resume]
            through += await self._bridge.install(
                {
                    "server": chosen.server,
                    "terminal": None if headless else terminal,
                    "thread": thread,
                    "open": chosen.on_open,
                    "compact": headless.id if headless and compacts else None,
                    "edits": chosen.edits,
                    "branch": await own_branch(self.place) if chosen.edits else None,
                }
            )
        elif compacts:  # it will compact by itself, before its next turn
            argv = ["true"]
        elif headless:
            argv += ["exec", "--skip-git-repo-check", *resume, "-"]
        else:
            # A daemon would go on with the turn after the pane is killed.
            argv += ["--no-daemon", "--no-alt-screen", *resume]
        return Launch(
            argv,
            Conversation(id=thread, used=bool(thread)),
            through=through,
            env={"CODEX_HOME": str(self._home)},
            stdin=framed(headless) if headless else "",
            lost=past.lost,
            interrupted=past.interrupted and not headless,
        )

    async def _whole_id(self, start: str) -> str | None:
        return max(map(thread_of, await self.transcripts.sizes(start)), default=None)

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
            settings.append(f"hooks.{event}=[{{hooks=[{toml(handler)}]}}]")
        return [*settings, f"hooks.state={toml(trusted)}"]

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
        if activity is Activity.IDLE and (state := await self._bridge.state()):
            background |= any(not running.startswith(thread) for running in state.running)  # a subagent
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

    async def send(self, terminal: Terminal, conversation: Conversation, message: Outgoing) -> None:
        if not message.compact:
            await super().send(terminal, conversation, message)
        elif conversation.id and (thread := await self._whole_id(conversation.id)):
            # Without a bridge nothing happens here, and Codex compacts by itself before its next turn.
            await self._bridge.call(do="compact", thread=thread, message=message.id)

    async def receipt(self, terminal: Terminal | None, conversation: Conversation, attempt: Attempt) -> Receipt:
        if not attempt.message.compact:
            return await super().receipt(terminal, conversation, attempt)
        state = await self._bridge.state() if terminal else None
        return Receipt.PENDING if state and state.compacting == attempt.message.id else Receipt.RECEIVED

    async def read(self, cursor: Json) -> Reading:
        usage = self._bridge.usage
        rollouts, unlisted = await asyncio.gather(self.transcripts.sizes(), self.host.glob(usage.parent, usage.name))
        reading = await RolloutReader(self.host, cursor).read(rollouts, unlisted)
        if grown := {
            path.parent for path in rollouts if reading.cursor.get(name := thread_of(path)) != cursor.get(name)
        }:
            self._growing = sorted(grown)
        return reading

    async def question(self) -> Asked | None:
        state = await self._bridge.state()
        return in_words(state.question, self.place.dir.workspace) if state and state.question else None

    async def answer(self, terminal: Terminal | None, asked: Asked, answer: Answer, message: Outgoing) -> bool:
        counted = await self._bridge.call(do="answer", key=asked.key, message=message.id, **asdict(answer))
        if counted and terminal and asked.kind is QuestionKind.PLAN:
            await self._close_plan_dialog(terminal)
        return counted

    async def interrupt(self, terminal: Terminal) -> None:
        if await self._bridge.call(do="interrupt"):
            await self._close_plan_dialog(terminal)
        elif (title := _TITLE.search(terminal.title)) and title["state"] != "Ready":
            await terminal.paste(_ESCAPE)

    async def _close_plan_dialog(self, terminal: Terminal) -> None:
        """It is the terminal interface's own, and stays open whatever the server does."""
        screen = await terminal.screen(styled=True)
        if not input_box(screen, terminal.cursor) and any(_PLAN_DIALOG in row for row in screen):
            await terminal.paste(_ESCAPE)
