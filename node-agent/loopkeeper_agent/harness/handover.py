"""The files that an adapter shares with its hook or plugin, and with its own successor."""

import asyncio
import json
import re
import shlex
from pathlib import Path

from pydantic import ValidationError

from loopkeeper_agent.harness.base import Outgoing
from loopkeeper_agent.harness.framing import framed
from loopkeeper_agent.host.client import HostClient, HostError
from loopkeeper_api.meta import Json, Model

# Past about 10,000 both programs cut a hook's output and save the rest to a file.
MAX_OFFER_BYTES = 9000

_HOOK = Path(__file__).with_name("hook.sh").read_text()
IN_TURN = "The user sent this while you were working. Act on it as on any message of theirs."


class _Bookmark(Model):
    message: str
    sizes: dict[Path, int]


class Handover:
    def __init__(self, host: HostClient, home: Path) -> None:
        self._host = host
        self.root = home / ".loopkeeper"
        self.directory = self.root / "inbox"

    def hook(self, job: str) -> Json:
        """The handler that runs hook.sh, as both programs declare one."""
        return {"type": "command", "command": shlex.join(["sh", str(self.root / "hook.sh"), job]), "timeout": 30}

    async def reset(self, conversation: str | None) -> None:
        """For a new run, which must not take what was offered to the last one."""
        left, *_ = await asyncio.gather(
            self._host.glob(self.directory, "*.*"),
            self._host.write(self.root / "hook.sh", _HOOK),
            self.note_conversation(conversation),
        )
        await asyncio.gather(*map(self._host.remove, left))

    async def note_conversation(self, conversation: str | None) -> None:
        await self._host.write(self.directory / "conversation", conversation or "")

    async def conversation(self) -> str | None:
        """The one that the harness was last known to be in."""
        noted = await self._host.read(self.directory / "conversation") or b""
        return noted.decode() if re.fullmatch(rb"[0-9a-f-]{8,36}|ses_[0-9A-Za-z]{8,36}", noted) else None

    async def offer(self, message: Outgoing, event: str, note: str) -> None:
        """Leave it for the hook, which hands it to the model between two steps of a turn."""
        output = {
            "systemMessage": framed(message),
            "hookSpecificOutput": {"hookEventName": event, "additionalContext": framed(message, note)},
        }
        await self.put(message, output)

    async def put(self, message: Outgoing, offer: Json) -> None:
        await self._host.write(self._file(message, "offered"), json.dumps(offer))

    async def take_back(self, message: Outgoing) -> bool:
        """Whether it was still on offer."""
        if self._file(message, "offered") not in await self._files(message):
            return False
        try:
            await self._host.move(self._file(message, "offered"), self._file(message, "withdrawn"))
        except HostError:
            if await self.taken(message):
                return False
            raise
        await self.discard(message)
        return True

    async def waits_for_a_step(self, message: Outgoing) -> bool:
        """Whether it is on offer, and says that only a running turn may take it."""
        return b'"step": true' in (await self._host.read(self._file(message, "offered")) or b"")[:100]

    async def holds(self, message: Outgoing) -> bool:
        return self._file(message, "offered") in await self._files(message) or await self.taken(message)

    async def taken(self, message: Outgoing) -> bool:
        return self._file(message, "taken") in await self._files(message)

    async def discard(self, message: Outgoing) -> None:
        await asyncio.gather(*map(self._host.remove, await self._files(message)))

    async def set_bookmark(self, message: Outgoing, sizes: dict[Path, int]) -> None:
        """Where the transcripts ended before the message, so that a new agent need not read them whole."""
        await self._host.write(
            self.root / "bookmark.json", _Bookmark(message=message.id, sizes=sizes).model_dump_json()
        )

    async def bookmark(self, message: Outgoing) -> dict[Path, int]:
        try:
            saved = _Bookmark.model_validate_json(await self._host.read(self.root / "bookmark.json") or b"")
        except ValidationError:
            return {}
        return saved.sizes if saved.message == message.id else {}

    async def _files(self, message: Outgoing) -> dict[Path, int]:
        return await self._host.glob(self.directory, f"{message.id}.*")

    def _file(self, message: Outgoing, state: str) -> Path:
        return self.directory / f"{message.id}.{state}"
