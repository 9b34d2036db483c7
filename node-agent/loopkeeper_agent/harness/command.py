"""Any program: a message is one bracketed paste and Enter."""

import re
import uuid

from loopkeeper_agent.harness.base import (
    Adapter,
    Attempt,
    Conversation,
    Launch,
    Look,
    Outgoing,
    Receipt,
    Terminal,
    Undeliverable,
    bracketed,
)
from loopkeeper_api.session import Cause

_CTRL_C, _CTRL_D = "\x03", "\x04"
_LONGEST_LINE = 4000  # bytes; Linux keeps 4,095
_FULL_LINE = re.compile(r"[^\n]{1000}(?=[^\r\n])")  # a character has up to four bytes


class CommandAdapter(Adapter):
    has_receipts = False

    async def launch(self, conversation: Conversation, headless: Outgoing | None) -> Launch:
        harness, known_as = self.harness, conversation.id or str(uuid.uuid4())
        words = harness.resume_command if conversation.used and harness.resume_command else harness.command
        told = {"LOOPKEEPER_MODEL": harness.model, "LOOPKEEPER_INSTRUCTIONS": harness.instructions}
        return Launch(
            argv=[word.replace("{conversationId}", known_as) for word in [*words, *harness.args]],
            conversation=Conversation(id=known_as, used=True),
            env={name: value for name, value in told.items() if value},
            stdin=headless.text if headless else "",
            cannot_resume=conversation.used and not harness.resume_command,
        )

    async def look(self, terminal: Terminal, conversation: Conversation) -> Look:
        pattern = self.harness.ready_pattern
        if pattern and not re.search(pattern, "\n".join(await terminal.screen()), re.MULTILINE):
            return Look(conversation, not_ready=Cause(reason="NotReady", message="readyPattern is not on the screen"))
        return Look(conversation)

    async def send(self, terminal: Terminal, conversation: Conversation, message: Outgoing) -> None:
        data = bracketed(message.text)
        if any(len(line.encode()) > _LONGEST_LINE for line in data.split("\n")):
            data = await self._for_line_mode(terminal, data)
        await terminal.paste(data)

    async def interrupt(self, terminal: Terminal) -> None:
        await terminal.paste(_CTRL_C)

    async def _for_line_mode(self, terminal: Terminal, data: str) -> str:
        """In line mode the kernel drops the rest of a long line. Ctrl-D hands over a part, and is not read itself."""
        settings = await self.place.helper(["stty", "-a", "-F", await self.place.tty(terminal)])
        if "icanon" not in settings.out.split():
            return data
        if "eof = ^D;" not in settings.out:
            raise Undeliverable(
                f"the harness reads whole lines, and its terminal takes {_LONGEST_LINE:,} bytes in one; "
                "send shorter lines, or use runner: process"
            )
        return _FULL_LINE.sub(lambda part: part[0] + _CTRL_D, data)

    async def receipt(self, terminal: Terminal | None, conversation: Conversation, attempt: Attempt) -> Receipt:
        if attempt.pasted is None:
            return Receipt.UNCONFIRMED
        return Receipt.RECEIVED if attempt.pasted else Receipt.MISSING
