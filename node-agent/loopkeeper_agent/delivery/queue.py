"""A session's waiting messages, and the bookkeeping that makes each arrive once. Both runners use it."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from loopkeeper_agent.delivery.input import Input, from_message, id_of
from loopkeeper_agent.delivery.ledger import Ledger, LedgerEntry
from loopkeeper_agent.harness.base import Receipt
from loopkeeper_agent.node.status_writer import MessageReport
from loopkeeper_api.message import Message, MessagePhase, Progress
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.session import Cause, Session
from loopkeeper_api.turns import Reply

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


class Reports(Protocol):
    def message(self, name: str, report: MessageReport) -> None: ...


class Events(Protocol):
    async def emit(self, session: Session | None, event: str, message: str, *, warning: bool = False) -> None: ...


class MessageQueue:
    def __init__(self, ledger: Ledger, reports: Reports, events: Events, clock: Clock) -> None:
        self.ledger, self._reports, self._events, self._clock = ledger, reports, events, clock
        self._inputs: dict[str, Input] = {}  # by uid, so that no text is hashed twice
        self._replies_written: dict[str, Reply] = {}  # by id; the ledger still has these
        # These amend finished messages, which no watch brings back if the last agent did not get to write them.
        for entry in ledger.entries.values():
            if entry.reply or (entry.end == UNCONFIRMED and entry.at > clock.time() - _DOUBTS_REPEATED_FOR):
                self._report_end(entry)

    def inputs(self, session: Session, messages: Iterable[Message]) -> list[Input]:
        """The messages that the cluster shows as unfinished, in their order."""
        known, self._inputs = self._inputs, {}
        for message in sorted(messages, key=lambda m: m.status.sequence or 0):
            if message.finished or message.status.session_uid != session.metadata.uid:
                continue
            if (message.status.session_generation or 0) > session.metadata.generation:
                break  # the watch of sessions lags: this may be for a session that was just reopened
            uid = message.metadata.uid
            self._inputs[uid] = known.get(uid) or from_message(message)
        return list(self._inputs.values())

    def in_flight(self, inputs: Sequence[Input]) -> Input | None:
        """Also one that was deleted meanwhile: nothing may follow it until its fate is known."""
        if not (entry := self.ledger.in_flight):
            return None
        gone = Input(entry.id, "", entry.name or "a word of our own", entry.kind, entry.name, entry.uid, withdrawn=True)
        return next((each for each in inputs if each.id == entry.id), gone)

    async def waiting(self, session: Session, inputs: Sequence[Input], *, takes_messages: bool) -> list[Input]:
        """Finish those that need no harness for that, and return the rest. One that is in flight comes first."""
        await self._drop_written_replies(but={each.id for each in inputs})
        first = self.in_flight(inputs)
        rest = [first] if first else []
        for each in inputs:
            entry = self.entry(each)
            if entry.end and _is_made_anew(each, entry, session):
                entry = await self.ledger.write(entry, end=None, refusals=0, earlier_attempts=entry.attempts)
            if entry.end:
                self._report_end(entry, each.uid)
            elif entry.in_flight:
                continue
            elif not session.running:
                await self.finish(session, each, failed("SessionClosed", f"{session.name} is {session.spec.state}"))
            elif not takes_messages:
                why = f"harness {session.status.harness} takes no messages; attach and type"
                await self.finish(session, each, failed("TakesNoMessages", why))
            elif each.name and not each.text:  # the operator has put its text into another message
                await self.finish(session, each, DELIVERED)
            else:
                rest.append(each)
        return rest

    def entry(self, input: Input) -> LedgerEntry:
        return self.ledger.entries.get(input.id) or input.untried

    def hold(self, input: Input, cause: Cause, phase: MessagePhase = MessagePhase.PENDING) -> None:
        if input.name:
            progress = Progress(phase=phase, reason=cause.reason, message=cause.message)
            self._reports.message(input.name, MessageReport(progress, lambda found: found.metadata.uid == input.uid))

    async def begin(self, input: Input, run: int, conversation: str | None, pane: str = "") -> LedgerEntry:
        entry = self.entry(input)
        return await self.ledger.write(
            entry,
            attempts=entry.attempts + 1,
            in_flight=not input.answers,  # an answer has no receipt to wait for
            run=run,
            conversation=conversation,
            pane=pane,
            at=self._clock.time(),
        )

    async def finish(self, session: Session, input: Input, end: Progress) -> None:
        entry = await self.ledger.write(
            self.entry(input), in_flight=False, end=end, uid=input.uid, session_uid=session.metadata.uid
        )
        self._report_end(entry)
        bad = end.phase is MessagePhase.FAILED
        detail = f"{input.title}: {end.message}" if end.message else input.title
        await self._events.emit(session, "message.failed" if bad else "message.delivered", detail, warning=bad)

    async def settle(self, session: Session, input: Input, receipt: Receipt, *, refused: bool = False) -> None:
        """Act on what became of the attempt in flight. `refused`: it reached a harness that is still alive."""
        entry = self.entry(input)
        if receipt is Receipt.RECEIVED:
            await self.finish(session, input, DELIVERED)
        elif receipt is Receipt.UNCONFIRMED:
            await self.finish(session, input, UNCONFIRMED)
        elif receipt is Receipt.MISSING:
            attempts = entry.attempts - entry.earlier_attempts
            if entry.refusals + refused >= _MAX_REFUSALS or attempts >= _MAX_ATTEMPTS:
                end = failed("NotAccepted", f"the harness did not take it in {attempts} attempts")
                await self.finish(session, input, end)
            else:
                await self.ledger.write(entry, in_flight=False, refusals=entry.refusals + refused)

    async def doubt_last(self, run: int, died_at: float) -> None:
        """A harness with no receipts has ended: say so on what was pasted just before."""
        for entry in list(self.ledger.entries.values()):
            if entry.run == run and entry.end == DELIVERED and entry.at > died_at - _AROUND_A_PASTE:
                self._report_end(await self.ledger.write(entry, end=UNCONFIRMED))

    async def add_reply(self, ids: Iterable[str], reply: Reply) -> None:
        """A fast turn can end before its message's receipt is in. The reply then waits for that."""
        for id in ids:
            if (entry := self.ledger.entries.get(id)) and entry.name:
                self._report_end(await self.ledger.write(entry, reply=reply))

    def _report_end(self, entry: LedgerEntry, uid: str = "") -> None:
        if not entry.name or not (progress := entry.end):
            return
        if reply := entry.reply:
            progress = progress.model_copy(update={"reply": reply.text, "turn": reply.turn})
        only = (uid or entry.uid) if progress.phase is MessagePhase.FAILED else ""

        def is_about(message: Message) -> bool:
            return id_of(message) == entry.id and only in ("", message.metadata.uid)

        def written() -> None:
            if reply:
                self._replies_written[entry.id] = reply

        self._reports.message(entry.name, MessageReport(progress, is_about, written))

    async def _drop_written_replies(self, but: set[str]) -> None:
        """The end of a message that still shows as unfinished is reported again, and must bring its reply again."""
        for id in self._replies_written.keys() - but:
            reply = self._replies_written.pop(id)
            if (entry := self.ledger.entries.get(id)) and entry.reply == reply:
                await self.ledger.write(entry, reply=None)


def _is_made_anew(input: Input, entry: LedgerEntry, session: Session) -> bool:
    """Whether somebody deleted a failed message and made it again. After a restore, the session is new as well."""
    if not (input.name and entry.end and entry.end.phase is MessagePhase.FAILED):
        return False
    if not entry.uid:  # format 1 has no uids; what it never tried to deliver can be judged again
        return entry.attempts == 0
    return entry.uid != input.uid and entry.session_uid == session.metadata.uid
