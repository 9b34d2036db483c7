"""Handing messages to a harness in a tmux pane, one at a time."""

import time
from dataclasses import dataclass

from loopkeeper_agent.harness.base import Attempt, Look, Receipt
from loopkeeper_agent.holding import Holding
from loopkeeper_agent.inbox import Inbox, Letter
from loopkeeper_agent.tmux.client import Tmux
from loopkeeper_agent.tmux.pane import Pane
from loopkeeper_api.message import MessagePhase
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.session import Cause, Session

_WORTH_SAYING = 0.3  # a shorter wait is not worth a write
_AWAITING_RECEIPT = Cause(reason="AwaitingReceipt", message="the harness has it, and has not yet taken it in")
_INPUT_OFF = Cause(reason="InputOff", message="input to the pane is switched off; run `tmux select-pane -e`")
_TOO_LONG = Cause(reason="Busy", message="it is too long to go in during a turn")


def obstacle(pane: Pane, look: Look, letter: Letter) -> Cause | None:
    if look.not_ready:
        return look.not_ready
    if look.max_length is not None and len(letter.outgoing.text.encode()) > look.max_length:
        return _TOO_LONG
    return _INPUT_OFF if pane.input_off else None


@dataclass(frozen=True)
class PaneTerminal:
    """A live pane as an adapter sees it."""

    tmux: Tmux
    pane: Pane
    tag: str = ""  # of the attempt that a paste belongs to

    @property
    def pid(self) -> int:
        return self.pane.pid

    @property
    def title(self) -> str:
        return self.pane.title

    @property
    def cursor(self) -> tuple[int, int]:
        return self.pane.cursor

    @property
    def attached(self) -> bool:
        return self.pane.attached

    async def screen(self, *, styled: bool = False) -> list[str]:
        return await self.tmux.screen(self.pane, styled=styled)

    async def paste(self, data: str) -> None:
        await self.tmux.paste(self.pane, data, self.tag)


class Delivery:
    def __init__(self, holding: Holding, inbox: Inbox) -> None:
        self._holding, self._inbox, self._tmux = holding, inbox, holding.agent.tmux
        self._first: tuple[str, float] = ("", 0)  # the first letter in line, and since when it has not moved

    async def check_receipt(self, session: Session, pane: Pane | None) -> None:
        """Find out what became of the message in flight, if there is one."""
        letters = self._inbox.waiting(session)
        if not letters or not (entry := self._inbox.entry(letters[0])).in_flight:
            return
        letter, adapter = letters[0], self._holding.adapter(session)
        terminal = PaneTerminal(self._tmux, pane) if pane and pane.live else None
        same_run = bool(terminal and terminal.pane.run == entry.run)
        pasted = pane.sent == entry.tag if pane and self._where(pane) == entry.pane else None
        attempt = Attempt(letter.outgoing, same_run, pasted, time.time() - entry.at)
        conversation = self._holding.conversation(session)
        receipt = await adapter.receipt(terminal, conversation, attempt)
        closed = not session.running and not terminal
        if receipt is Receipt.PENDING and closed and await adapter.withdraw(conversation, letter.outgoing):
            receipt = Receipt.MISSING
        await self._inbox.settle(session, letter, receipt, refused=same_run and bool(pasted))

    async def offer(self, session: Session, pane: Pane, look: Look, letter: Letter) -> bool:
        """Send the letter if the harness can take it now."""
        if self._inbox.entry(letter).in_flight or obstacle(pane, look, letter):
            return False
        entry = await self._inbox.begin(letter, self._where(pane))
        terminal = PaneTerminal(self._tmux, pane, entry.tag)
        await self._holding.adapter(session).send(terminal, look.conversation, letter.outgoing)
        return True

    def explain_wait(self, letters: list[Letter], pane: Pane | None, cause: Cause | None) -> float:
        """Say what the first message is waiting for. Returns the seconds until it is worth looking again."""
        if not letters:
            return NEVER
        first, entry = letters[0], self._inbox.entry(letters[0])
        if self._first[0] != entry.tag:
            self._first = entry.tag, time.monotonic()
        waited = time.monotonic() - self._first[1]
        if waited < _WORTH_SAYING:
            return 0.02
        if entry.in_flight:
            self._inbox.hold(first, cause or _AWAITING_RECEIPT, MessagePhase.SENT)
        elif cause and (named := next((letter for letter in letters if letter.name), None)):
            self._inbox.hold(named, cause)
        return min(max(waited / 20, 0.05), 2) if pane and pane.live else NEVER

    def _where(self, pane: Pane) -> str:
        return f"{self._tmux.server}{pane.id}"
