"""The plugin that gives Claude Code our hooks, and the files that the agent shares with its module, plugin.js."""

import asyncio
import json
from pathlib import Path

from pydantic import ValidationError

from loopkeeper_agent.harness.base import Outgoing, Place
from loopkeeper_agent.harness.claude.questions import Request
from loopkeeper_agent.harness.json_lines import UNKNOWN_SHAPE
from loopkeeper_agent.harness.reading import Asked, Tokens
from loopkeeper_api.answers import Answer
from loopkeeper_api.meta import Json, Model

_MODULE = Path(__file__).with_name("plugin.js").read_text()
_NO_DIALOG = Path(__file__).with_name("no_dialog.sh").read_text()
_LONGEST_TIMEOUT_MS = 2**31 - 1
_QUESTION = Path(__file__).with_name("question.sh").read_text()


class Meter(Model):
    """Of all runs."""

    priced: Tokens  # with the program's own cost, which is one sum for all models
    unpriced: dict[str, Tokens]  # by model
    stopped_at: float = 0  # when a turn was last interrupted, which may leave no trace in the transcript


class Plugin:
    def __init__(self, place: Place, root: Path) -> None:
        self._place, self._host, self._workspace = place, place.host, place.dir.workspace
        self.directory = root / "plugin"  # Claude Code loads it anew after any write there
        self.exchange = root / "exchange"
        self._meter = self.exchange / "meter.json"

    async def install(self, shell_hooks: Json) -> None:
        """For a new run, which has none of the last one's questions."""
        files = {
            ".claude-plugin/plugin.json": '{"name": "loopkeeper"}',
            "hooks/hooks.json": json.dumps({"hooks": shell_hooks, "modules": ["./plugin.js"]}),
            "hooks/plugin.js": _MODULE,
            "question.sh": _QUESTION,
            "no_dialog.sh": _NO_DIALOG,
        }
        left = await self._host.glob(self.exchange, "*")
        await asyncio.gather(
            self._host.make_directories(self.exchange),
            *(self._host.write(self.directory / name, text) for name, text in files.items()),
            *(self._host.remove(path) for path in left if path != self._meter),
        )

    def headless_arguments(self) -> list[str]:
        """What lets a run without a terminal ask all three kinds of question."""
        arguments = [str(self.directory / "no_dialog.sh"), str(self.exchange / "loaded")]
        servers = {"mcpServers": {"loopkeeper": {"command": "sh", "args": arguments, "timeout": _LONGEST_TIMEOUT_MS}}}
        return ["--mcp-config", json.dumps(servers), "--permission-prompt-tool", "mcp__loopkeeper__wait"]

    async def meter(self) -> Meter | None:
        try:
            return Meter.model_validate_json(await self._host.read(self._meter) or b"")
        except ValidationError:  # the module has not run yet
            return None

    async def question(self) -> Asked | None:
        for name in await self._open():
            if request := await self._request(name):
                part = len(await self._chosen(name))
                kind, text, options = request.wording(part)
                return Asked(f"{name}/{part}", kind, text, int(name.partition("-")[0]) / 1000, options)
        return None

    async def answer(self, asked: Asked, answer: Answer, message: Outgoing) -> bool:
        name, _, part = asked.key.partition("/")
        if await self._host.glob(self.exchange, f"{name}.{message.id}.*"):
            return True
        request, chosen = await self._request(name), await self._chosen(name)
        if not request or len(chosen) != int(part):
            return False
        if answer.allow and len(chosen) + 1 < request.parts:
            await self._host.write(self.exchange / f"{name}.{message.id}.chosen{part}", answer.text)
            return True
        return await self._decide(name, request.decision(answer, chosen), message.id)

    async def stop_work(self) -> None:
        """No model request and no tool call starts until the next prompt, and every open question is denied."""
        await self._host.write(self.exchange / "stopped", "")
        for name in await self._open():
            await self._decide(name, {"behavior": "deny", "message": "Interrupted.", "interrupt": True}, "interrupt")

    async def _decide(self, name: str, decision: Json, by: str) -> bool:
        command = ["sh", "-c", _QUESTION, "question", "answer", str(self.exchange / name), by]
        return (await self._place.helper(command, stdin=json.dumps(decision))).code == 0

    async def _open(self) -> list[str]:
        """Oldest first: a name starts with the time in milliseconds."""
        return [path.stem for path in await self._host.glob(self.exchange, "[0-9]" * 13 + "-*.asked")]

    async def _request(self, name: str) -> Request | None:
        try:
            return Request(json.loads(await self._host.read(self.exchange / f"{name}.asked") or b""), self._workspace)
        except UNKNOWN_SHAPE:
            return None

    async def _chosen(self, name: str) -> list[str]:
        """The answers so far to a call that asks several things."""
        paths = sorted(await self._host.glob(self.exchange, f"{name}.*.chosen?"), key=lambda path: path.suffix)
        return [(await self._host.read(path) or b"").decode(errors="replace") for path in paths]
