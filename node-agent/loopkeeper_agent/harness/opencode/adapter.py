"""The adapter for OpenCode. Nothing is typed: messages, answers and interrupts all go through the plugin."""

import asyncio
import json
import time
from dataclasses import asdict
from pathlib import Path

from pydantic import ValidationError

from loopkeeper_agent.harness.base import Attempt, Conversation, Launch, Look, Outgoing, Place, Receipt, Terminal
from loopkeeper_agent.harness.codex.bridge import own_work
from loopkeeper_agent.harness.framing import framed
from loopkeeper_agent.harness.handover import IN_TURN
from loopkeeper_agent.harness.opencode import records
from loopkeeper_agent.harness.opencode.options import ENVIRONMENT, Options, options
from loopkeeper_agent.harness.opencode.questions import OpenQuestion, in_words
from loopkeeper_agent.harness.own_branch import own_branch
from loopkeeper_agent.harness.reading import Asked, Reading
from loopkeeper_agent.harness.recording_agent import DIALOG, PATIENCE, STARTING, RecordingAgent, Resumable
from loopkeeper_agent.harness.transcripts import Transcripts
from loopkeeper_agent.harness.versions import require_version
from loopkeeper_agent.host.client import HostError
from loopkeeper_api.answers import Answer
from loopkeeper_api.config import Harness
from loopkeeper_api.meta import Json, Model
from loopkeeper_api.session import Activity

_SOURCES = {path.name: path.read_text() for path in (*Path(__file__).parent.glob("*.js"), Path(own_work.__file__))}
# With these it takes its plugin library for installed. Otherwise each session would download that before it starts.
_NO_DOWNLOAD = {
    "node_modules/.keep": "",
    "package-lock.json": json.dumps({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}),
}
_PLUGIN = 'export { default } from "../../../.loopkeeper/opencode/plugin.js";\n'
# The pane keeps the last run's title, which is where we read whether the terminal interface is up.
_CLEAR_TITLE = ["sh", "-c", r'''[ -t 1 ] && printf '\033]2;starting\007'; exec "$@"''', "opencode"]
_ANSWER_WITHIN, _SETTLES_IN = 5.0, 20.0


class _State(Model):
    since: float
    conversation: str | None = None
    busy: bool = False
    question: OpenQuestion | None = None


class OpenCodeAdapter(RecordingAgent):
    reports_usage = True

    def __init__(self, place: Place, harness: Harness) -> None:
        self._directory = place.dir.home / ".loopkeeper/opencode"
        self._logs = self._directory / "conversations"
        super().__init__(place, harness, Transcripts(place.host, self._logs, "{}*.jsonl", records.meaning))
        self._idle = False  # at the last look
        self._idle_since: float | None = None  # with a message in flight

    @property
    def model_without_cost(self) -> str | None:
        provider, _, name = (options(self.harness).model or "").partition("/")
        return name if provider == "local" else None

    def watched(self) -> list[Path]:
        return [self.handover.directory, self._directory, self._logs]

    async def launch(self, conversation: Conversation, headless: Outgoing | None) -> Launch:
        chosen = options(self.harness)
        if chosen.keys:
            await self.require_credentials(chosen.keys)
        await require_version(self.place, self.harness, self.wrapper)
        past = await self.resumable(conversation)
        self._idle, self._idle_since = False, None
        await asyncio.gather(self.begin_run(past.id, headless), self._install(chosen, past.id, headless))
        argv = [*(self.harness.command or ["opencode"])]
        # `run` would refuse every question. This one only loads the workspace and its plugins, and waits.
        argv += ["debug", "wait"] if headless else [*self.harness.args, *(["--session", past.id] if past.id else [])]
        return Launch(
            argv,
            Conversation(id=past.id, used=bool(past.id)),
            env=ENVIRONMENT | ({} if chosen.trusts_repository else {"OPENCODE_DISABLE_PROJECT_CONFIG": "1"}),
            through=_CLEAR_TITLE,
            lost=past.lost,
            interrupted=past.interrupted and not headless,
        )

    async def resumable(self, conversation: Conversation) -> Resumable:
        """Our log says what was said, but only OpenCode's own database can bring it back."""
        stored = await self.host.glob(self.place.dir.home / ".local/share/opencode", "opencode*.db")
        return await super().resumable(conversation if stored else Conversation(used=conversation.used))

    async def _install(self, chosen: Options, conversation: str | None, headless: Outgoing | None) -> None:
        edits = chosen.permissions == "edits"
        launch = asdict(chosen) | {
            "conversation": conversation,
            "headless": headless and _offer(headless, idle=True),
            "branch": await own_branch(self.place) if edits else None,
            "python": await self.place.python() if edits else None,
        }
        config = self.place.dir.home / ".config/opencode"
        files = {self._directory / name: text for name, text in _SOURCES.items()}
        files |= {self._directory / "launch.json": json.dumps(launch), config / "plugins/loopkeeper.js": _PLUGIN}
        files[self._directory / "instructions.md"] = chosen.instructions
        if "node_modules" not in await self.host.names(config):
            files |= {config / name: text for name, text in _NO_DOWNLOAD.items()}
        await self.host.make_directories(self._logs)
        await asyncio.gather(
            self.host.remove(self._directory / "state.json"), *(self.host.write(*each) for each in files.items())
        )

    async def _state(self) -> _State | None:
        try:
            return _State.model_validate_json(await self.host.read(self._directory / "state.json") or b"")
        except ValidationError:
            return None

    async def look(self, terminal: Terminal, conversation: Conversation) -> Look:
        state, self._idle = await self._state(), False
        # A new conversation is put on the screen by an event, which the terminal interface must be there to hear.
        shown = state and (
            state.conversation or terminal.title != "starting" or time.time() > state.since + _SETTLES_IN
        )
        if not (state and shown):
            return Look(conversation, not_ready=STARTING, again=0.25)
        now = await self._as_now(conversation, state.conversation)
        if state.question:
            return Look(now, Activity.NEEDS_INPUT, DIALOG)
        self._idle = not state.busy
        return Look(now, Activity.BUSY if state.busy else Activity.IDLE)

    async def send(self, terminal: Terminal, conversation: Conversation, message: Outgoing) -> None:
        self._idle_since = None
        await self._follow(message)
        await self.handover.put(message, _offer(message, idle=self._idle))

    async def receipt(self, terminal: Terminal | None, conversation: Conversation, attempt: Attempt) -> Receipt:
        message = attempt.message
        if await self._heard(message):
            await self.handover.discard(message)
            return Receipt.RECEIVED
        if not (terminal and attempt.same_run and await self.handover.holds(message)):
            # It may have been written down just now. If it is in the database only, the plugin finds it there.
            return Receipt.RECEIVED if message.compact or await self._heard(message) else Receipt.MISSING
        if not self._idle:
            self._idle_since = None
            return Receipt.PENDING
        if await self.handover.waits_for_a_step(message) and await self.handover.take_back(message):
            return Receipt.MISSING
        self._idle_since = self._idle_since or time.monotonic()
        return Receipt.PENDING if time.monotonic() < self._idle_since + PATIENCE else Receipt.STUCK

    async def read(self, cursor: Json) -> Reading:
        return await records.read(self.host, await self.transcripts.sizes(), cursor)

    async def question(self) -> Asked | None:
        state = await self._state()
        return in_words(state.question, self.place.dir.workspace) if state and state.question else None

    async def answer(self, terminal: Terminal | None, asked: Asked, answer: Answer, message: Outgoing) -> bool:
        inbox = self.handover.directory
        await self.handover.put(message, {"do": "answer", "key": asked.key, **asdict(answer)})
        deadline = time.monotonic() + _ANSWER_WITHIN
        while (verdict := await self.host.read(inbox / f"{message.id}.verdict")) is None:
            if time.monotonic() > deadline and await self.handover.take_back(message):
                return False  # the plugin has ended, and its question with it
            if time.monotonic() > deadline + _ANSWER_WITHIN:
                raise HostError("OpenCode took an answer, and did not say what became of it")
            await asyncio.sleep(0.005)
        await self.handover.discard(message)
        return verdict == b"true"

    async def interrupt(self, terminal: Terminal) -> None:
        await self.handover.put(Outgoing("interrupt", ""), {"do": "interrupt"})


def _offer(message: Outgoing, *, idle: bool) -> Json:
    """One for a running turn is taken between two steps. If the turn ends first, it is offered anew."""
    if message.compact:
        return {"do": "compact", "id": message.id}
    return {"do": "say", "id": message.id, "step": not idle, "text": framed(message, "" if idle else IN_TURN)}
