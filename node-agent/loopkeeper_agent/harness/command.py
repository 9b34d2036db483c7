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
    bracketed,
)
from loopkeeper_api.session import Cause


class CommandAdapter(Adapter):
    has_receipts = False

    async def launch(self, conversation: Conversation, headless: Outgoing | None) -> Launch:
        harness, known_as = self.harness, conversation.id or str(uuid.uuid4())
        words = harness.resume_command if conversation.used and harness.resume_command else harness.command
        return Launch(
            argv=[word.replace("{conversationId}", known_as) for word in [*words, *harness.args]],
            conversation=Conversation(id=known_as, used=True),
            stdin=headless.text if headless else "",
            cannot_resume=conversation.used and not harness.resume_command,
        )

    async def look(self, terminal: Terminal, conversation: Conversation) -> Look:
        pattern = self.harness.ready_pattern
        if pattern and not re.search(pattern, "\n".join(await terminal.screen()), re.MULTILINE):
            return Look(conversation, not_ready=Cause(reason="NotReady", message="readyPattern is not on the screen"))
        return Look(conversation)

    async def send(self, terminal: Terminal, conversation: Conversation, message: Outgoing) -> None:
        await terminal.paste(bracketed(message.text))

    async def receipt(self, terminal: Terminal | None, conversation: Conversation, attempt: Attempt) -> Receipt:
        if attempt.pasted is None:
            return Receipt.UNCONFIRMED
        return Receipt.RECEIVED if attempt.pasted else Receipt.MISSING
