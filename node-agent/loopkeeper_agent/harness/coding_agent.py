"""Delivery through the terminal, as far as it is the same for Claude Code and Codex.

An idle one gets a paste. A busy one may open a dialog at any moment, which a paste would answer, so its
message is offered to a hook, and pasted only if the turn ends first. Either way the receipt is the message's
header in the program's own transcript.
"""

import time
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from loopkeeper_agent.harness.base import (
    Attempt,
    Conversation,
    Look,
    Outgoing,
    Place,
    Receipt,
    Terminal,
)
from loopkeeper_agent.harness.handover import IN_TURN, MAX_OFFER_BYTES
from loopkeeper_agent.harness.input_box import InputBox, input_box, offers_choice
from loopkeeper_agent.harness.recording_agent import DIALOG, PATIENCE, STARTING, RecordingAgent
from loopkeeper_agent.harness.transcripts import Transcripts, Turn
from loopkeeper_api.config import Harness
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.session import Activity, Cause

_STATUS_LAG = 3.0  # how long a program may go on calling itself idle after its turn has begun
_TYPING_PAUSE = 2.0
_PATIENCE_WHEN_STUCK = 15.0  # with the message itself still in the box
_LOOK_AGAIN = 1.0

_COVERED = Cause(reason="InputHidden", message="a menu or another view covers the input box; attach and close it")
_TYPING = Cause(reason="Typing", message="a person is typing in the terminal")


@dataclass(frozen=True)
class Report:
    """What a program says of itself."""

    activity: Activity | None = None  # None while it is starting
    conversation: str | None = None
    background: bool = False  # a command that it started is still running


class CodingAgent(RecordingAgent):
    step_event: ClassVar[str]  # the hook event between two steps of a turn
    step_note: ClassVar[str] = IN_TURN  # goes with a message that the hook brings

    def __init__(self, place: Place, harness: Harness, transcripts: Transcripts) -> None:
        super().__init__(place, harness, transcripts)
        self._box: InputBox | None = None  # at the last look, if a paste could go there
        self._typed_at = 0.0
        self._heard_at: float | None = None
        self._idle_since: float | None = None

    @abstractmethod
    async def report(self, terminal: Terminal, box: InputBox | None) -> Report:
        """What the program is doing, and in which conversation."""

    @abstractmethod
    def obstacle(self, box: InputBox, attached: bool) -> Cause | None:
        """What keeps a paste out of this box."""

    @abstractmethod
    def keystrokes(self, message: Outgoing, box: InputBox, attached: bool) -> str:
        """What submits the message alone, and leaves a draft as it was."""

    async def begin_run(self, conversation: str | None, headless: Outgoing | None) -> None:
        self._box = self._heard_at = self._idle_since = None
        await super().begin_run(conversation, headless)

    async def look(self, terminal: Terminal, conversation: Conversation) -> Look:
        screen = await terminal.screen(styled=True)
        box = input_box(screen, terminal.cursor)
        report = await self.report(terminal, box)
        activity, now = report.activity, await self._as_now(conversation, report.conversation)
        if now.id != conversation.id:  # Codex's hook names a conversation only at its first prompt
            await self.handover.note_conversation(now.id)
        if activity is not Activity.BUSY and not box and offers_choice(screen):
            activity = Activity.NEEDS_INPUT
        self._remember(box if activity is Activity.IDLE else None)
        # Neither a title nor a screen is a file whose change we would hear of.
        again = _LOOK_AGAIN if terminal.attached or report.background or not self._box else None
        match activity:
            case None:
                return Look(now, not_ready=STARTING, again=_LOOK_AGAIN / 4)
            case Activity.NEEDS_INPUT:
                return Look(now, activity, DIALOG, again=again)
            case Activity.BUSY:
                return Look(now, activity, again=again, max_length=MAX_OFFER_BYTES)
            case Activity.IDLE:
                # It takes a paste either way, but suspending it would end its command.
                return Look(
                    now,
                    Activity.BUSY if report.background else activity,
                    self._in_the_way(terminal.attached),
                    background=report.background,
                    again=again,
                )

    async def send(self, terminal: Terminal, conversation: Conversation, message: Outgoing) -> None:
        self._idle_since = self._heard_at = None
        await self._follow(message)
        if self._box:
            await terminal.paste(self.keystrokes(message, self._box, terminal.attached))
        else:
            await self.handover.offer(message, self.step_event, self.step_note)

    async def receipt(self, terminal: Terminal | None, conversation: Conversation, attempt: Attempt) -> Receipt:
        message = attempt.message
        if await self._heard(message):
            if attempt.same_run and self._status_lags():
                return Receipt.PENDING
            await self.handover.discard(message)
            return Receipt.RECEIVED
        if not (terminal and attempt.same_run):
            return Receipt.MISSING
        if attempt.pasted is False and not await self.handover.holds(message):
            return Receipt.MISSING
        if not self._box:
            return Receipt.PENDING
        if await self.handover.take_back(message):
            return Receipt.MISSING
        self._idle_since = self._idle_since or time.monotonic()
        stuck = message.id in self._box.draft  # and so no person's draft, which we would wait for
        patience = _PATIENCE_WHEN_STUCK if stuck else NEVER if terminal.attached and self._box.draft else PATIENCE
        if time.monotonic() - self._idle_since < patience:
            return Receipt.PENDING
        if attempt.pasted:  # it may be stuck in the box, or unread by a frozen program, and yet arrive
            return Receipt.STUCK
        await self.handover.discard(message)
        return Receipt.MISSING

    def _remember(self, box: InputBox | None) -> None:
        if not box:
            self._idle_since = None
        elif box.draft and (not self._box or box.draft != self._box.draft):
            self._typed_at = time.monotonic()
        self._box = box

    def _in_the_way(self, attached: bool) -> Cause | None:
        if not self._box:
            return _COVERED
        # A key that lands between a paste and its Enter becomes part of the message.
        if attached and self._box.draft and time.monotonic() - self._typed_at < _TYPING_PAUSE:
            return _TYPING
        return self.obstacle(self._box, attached)

    def _status_lags(self) -> bool:
        """Whether the turn has begun but the last look did not show it: the next message would be pasted into it."""
        self._heard_at = self._heard_at or time.monotonic()
        return (
            bool(self._box) and self.transcripts.turn is Turn.OPEN and time.monotonic() - self._heard_at < _STATUS_LAG
        )
