"""A session's waiting messages, and the bookkeeping that makes each arrive once. Both runners use it."""

import time
from dataclasses import dataclass
from functools import cached_property

from loopkeeper_agent.harness.base import Outgoing, Receipt
from loopkeeper_agent.harness.text import clean
from loopkeeper_agent.holding import Holding
from loopkeeper_agent.ledger import Entry, letter_id, message_key
from loopkeeper_api.message import MessagePhase, Progress
from loopkeeper_api.session import Cause, Session

_CARRY_ON = "You were interrupted in the middle of a turn and have been restarted. Carry on from where you stopped."
_MAX_REFUSALS = 5
_MAX_ATTEMPTS = 25  # a message that crashes its harness must not hold up the rest for ever
_AROUND_A_PASTE = 3.0
_DOUBTS_REPEATED_FOR = 600

DELIVERED = Progress(phase=MessagePhase.DELIVERED)
UNCONFIRMED = Progress(
    phase=MessagePhase.DELIVERED,
    reason="Unconfirmed",
    message="the harness gives no receipts and ended at about that time, so it may not have read this",
)


def failed(reason: str, message: str, exit_code: int | None = None) -> Progress:
    return Progress(phase=MessagePhase.FAILED, reason=reason, message=message, exit_code=exit_code)


@dataclass(frozen=True)
class Letter:
    """A SessionMessage, the prompt, or our own word to carry on."""

    key: str
    text: str
    title: str
    name: str | None = None

    @cached_property
    def id(self) -> str:
        return letter_id(self.key, self.text)

    @cached_property
    def outgoing(self) -> Outgoing:
        return Outgoing(self.id, clean(self.text))


class Inbox:
    def __init__(self, holding: Holding) -> None:
        self._holding, self._ledger, self._reporter = holding, holding.ledger, holding.agent.reporter
        self._letters: dict[str, Letter] = {}  # by uid, so that no text is hashed twice
        # A doubt amends a finished message, which no watch would bring back if the last agent did not get to say it.
        for entry in self._ledger.entries.values():
            if entry.name and entry.end == UNCONFIRMED and entry.at > time.time() - _DOUBTS_REPEATED_FOR:
                self._reporter.message(entry.name, entry.id, UNCONFIRMED)

    def waiting(self, session: Session) -> list[Letter]:
        """In the order of delivery. One that is in flight comes first."""
        letters = self._own(session) if session.running else []
        messages = self._holding.agent.messages.find(session.name)
        known, self._letters = self._letters, {}
        for message in sorted(messages, key=lambda m: m.status.sequence or 0):
            if message.finished or message.status.session_uid != session.metadata.uid:
                continue
            if (message.status.session_generation or 0) > session.metadata.generation:
                break  # the watch of sessions lags: this may be for a session that was just reopened
            uid, name = message.metadata.uid, message.name
            self._letters[uid] = known.get(uid) or Letter(message_key(name), message.spec.text, name, name)
            letters.append(self._letters[uid])
        waiting = []
        for letter in letters:
            if end := self.entry(letter).end:
                self.report(letter, end)
            else:
                waiting.append(letter)
        return sorted(waiting, key=lambda letter: not self.entry(letter).in_flight)

    def _own(self, session: Session) -> list[Letter]:
        record, letters = self._holding.record, []
        if record.carry_on:
            letters.append(Letter(f"carry on {record.carry_on}", _CARRY_ON, "the word to carry on"))
        if (prompt := session.spec.prompt) and prompt.strip():
            key = f"prompt {session.name} {session.status.harness} {record.conversation_number}"
            letters.append(Letter(key, prompt, "the prompt"))
        return letters

    def entry(self, letter: Letter) -> Entry:
        return self._ledger.entries.get(letter.id) or Entry(id=letter.id, name=letter.name)

    def report(self, letter: Letter, progress: Progress) -> None:
        if letter.name:
            self._reporter.message(letter.name, letter.id, progress)

    def hold(self, letter: Letter, cause: Cause, phase: MessagePhase = MessagePhase.PENDING) -> None:
        self.report(letter, Progress(phase=phase, reason=cause.reason, message=cause.message))

    async def begin(self, letter: Letter, pane: str = "") -> Entry:
        entry, run = self.entry(letter), self._holding.record.run
        return await self._ledger.write(
            entry, attempts=entry.attempts + 1, in_flight=True, run=run, pane=pane, at=time.time()
        )

    async def finish(self, session: Session, letter: Letter, end: Progress) -> None:
        await self._ledger.write(self.entry(letter), in_flight=False, end=end)
        self.report(letter, end)
        bad = end.phase is MessagePhase.FAILED
        detail = f"{letter.title}: {end.message}" if end.message else letter.title
        await self._holding.emit(session, "message.failed" if bad else "message.delivered", detail, warning=bad)

    async def settle(self, session: Session, letter: Letter, receipt: Receipt, *, refused: bool = False) -> None:
        """Act on what became of the attempt in flight. `refused`: it reached a harness that is still alive."""
        entry = self.entry(letter)
        if receipt is Receipt.RECEIVED:
            await self._holding.remember(session, self._holding.conversation(session).model_copy(update={"used": True}))
            await self.finish(session, letter, DELIVERED)
        elif receipt is Receipt.UNCONFIRMED:
            await self.finish(session, letter, UNCONFIRMED)
        elif receipt is Receipt.MISSING:
            if entry.refusals + refused >= _MAX_REFUSALS or entry.attempts >= _MAX_ATTEMPTS:
                end = failed("NotAccepted", f"the harness did not take it in {entry.attempts} attempts")
                await self.finish(session, letter, end)
            else:
                await self._ledger.write(entry, in_flight=False, refusals=entry.refusals + refused)

    async def refuse_hopeless(self, session: Session) -> list[Letter]:
        """Fail those that can never be delivered, and return the rest."""
        harness = self._holding.agent.config.current.harnesses.get(session.status.harness or "")
        rest = []
        for letter in self.waiting(session):
            if self.entry(letter).in_flight:
                rest.append(letter)
            elif not session.running:
                await self.finish(session, letter, failed("SessionClosed", f"{session.name} is {session.spec.state}"))
            elif harness and not harness.messages:
                why = f"harness {session.status.harness} takes no messages; attach and type"
                await self.finish(session, letter, failed("TakesNoMessages", why))
            else:
                rest.append(letter)
        return rest

    async def doubt_last(self, run: int, died_at: float) -> None:
        """A harness with no receipts has ended: say so on what was pasted just before."""
        for entry in list(self._ledger.entries.values()):
            if entry.run == run and entry.end == DELIVERED and entry.at > died_at - _AROUND_A_PASTE:
                await self._ledger.write(entry, end=UNCONFIRMED)
                if entry.name:
                    self._reporter.message(entry.name, entry.id, UNCONFIRMED)
