"""What the adapters of all coding agents share: conversations that are kept on disk, and give the receipts."""

from collections.abc import Sequence
from dataclasses import dataclass

from loopkeeper_agent.harness.base import Adapter, CannotStart, Conversation, Outgoing, Place
from loopkeeper_agent.harness.handover import Handover
from loopkeeper_agent.harness.transcripts import Transcripts, Turn
from loopkeeper_api.config import Harness
from loopkeeper_api.session import Cause

PATIENCE = 45.0  # idle for this long without a receipt: the message has gone astray

STARTING = Cause(reason="Starting", message="the harness is starting")
DIALOG = Cause(reason="NeedsInput", message="the harness shows a dialog or a question; attach and answer it")


@dataclass(frozen=True)
class Resumable:
    id: str | None = None  # None: start a new conversation
    interrupted: bool = False
    lost: Cause | None = None


class RecordingAgent(Adapter):
    def __init__(self, place: Place, harness: Harness, transcripts: Transcripts) -> None:
        super().__init__(place, harness)
        self.host, self.transcripts = place.host, transcripts
        self.handover = Handover(place.host, place.dir.home)
        self._following: str | None = None  # the message that `transcripts` is being read for

    async def require_credentials(self, names: Sequence[str]) -> None:
        if not {*self.harness.env, *self.variables(await self.host.credentials())} & set(names):
            raise CannotStart(
                "CredentialsMissing",
                f"{self.harness.kind} has no model key; put {names[0]} in the harness credentials Secret, "
                "or in embedded mode export it and run `loopkeeper local up` again",
            )

    async def resumable(self, conversation: Conversation) -> Resumable:
        if conversation.id and (turn := await self._last_turn(conversation.id)):
            return Resumable(conversation.id, interrupted=turn is Turn.OPEN)
        if not conversation.used:
            return Resumable()
        gone = f"{self.harness.kind}'s transcript of the conversation is gone, so it started a new one"
        return Resumable(lost=Cause(reason="TranscriptMissing", message=gone))

    async def begin_run(self, conversation: str | None, headless: Outgoing | None) -> None:
        await self.handover.reset(conversation)
        if headless:
            await self._follow(headless)

    async def recall(self, conversation: Conversation) -> Conversation:
        return await self._as_now(conversation, await self.handover.conversation())

    async def withdraw(self, conversation: Conversation, message: Outgoing) -> bool:
        return await self.handover.take_back(message)

    async def _follow(self, message: Outgoing) -> None:
        sizes = await self.transcripts.sizes()
        await self.handover.set_bookmark(message, sizes)
        self.transcripts.follow_from(sizes)
        self._following = message.id

    async def _heard(self, message: Outgoing) -> bool:
        if self._following != message.id:
            self.transcripts.follow_from(await self.handover.bookmark(message))
            self._following = message.id
        await self.transcripts.catch_up()
        return message.id in self.transcripts.heard

    async def _as_now(self, conversation: Conversation, current: str | None) -> Conversation:
        # Codex shows only the start of an id.
        if current and not (conversation.id and conversation.id[: len(current)] == current[: len(conversation.id)]):
            conversation = Conversation(id=current)
        if conversation.id and not conversation.used and await self._last_turn(conversation.id):
            return Conversation(id=conversation.id, used=True)
        return conversation

    async def _last_turn(self, conversation: str) -> Turn | None:
        for path, size in (await self.transcripts.sizes(conversation)).items():
            return await self.transcripts.last_turn(path, size)
        return None
