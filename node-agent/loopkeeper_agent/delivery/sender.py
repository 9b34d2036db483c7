"""Handing messages and answers to a live harness, and finding out what became of them."""

from collections.abc import Sequence

from loopkeeper_agent.delivery.input import Input
from loopkeeper_agent.delivery.queue import DELIVERED, UNCONFIRMED, MessageQueue, failed
from loopkeeper_agent.harness.base import Adapter, Attempt, Conversation, Look, Receipt, Undeliverable
from loopkeeper_agent.harness.reading import Asked
from loopkeeper_agent.harness.text import clean
from loopkeeper_agent.runners.base import Runner
from loopkeeper_api.answers import NotAnAnswer, read_answer
from loopkeeper_api.message import MessagePhase
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.session import Cause, Session
from loopkeeper_api.turns import Question

_WORTH_SAYING = 0.3  # a shorter wait is not worth a write
_AWAITING_RECEIPT = Cause(reason="AwaitingReceipt", message="the harness has it, and has not yet taken it in")
_RUNNING = Cause(reason="Running", message="its run has not ended yet")
_TOO_LONG = Cause(reason="Busy", message="it is too long to go in during a turn")
_QUESTION_GONE = failed("QuestionGone", "its question was answered or withdrawn first, so it applies to nothing")
_ANSWER_UNCONFIRMED = UNCONFIRMED.model_copy(
    update={"message": "the node agent restarted as it passed this on, so another answer may have been first"}
)


class Sender:
    def __init__(self, queue: MessageQueue, runner: Runner, clock: Clock) -> None:
        self._queue, self._runner, self._clock = queue, runner, clock
        self._first: tuple[str, float] = ("", 0)  # the first input in line, and since when it has not moved

    @property
    def has_terminal(self) -> bool:
        return self._runner.terminal() is not None

    def obstacle(self, look: Look, input: Input) -> Cause | None:
        if look.not_ready:
            return look.not_ready
        if look.max_length is not None and (input.outgoing.compact or len(input.text.encode()) > look.max_length):
            return _TOO_LONG
        return self._runner.obstacle

    async def send(self, session: Session, adapter: Adapter, look: Look, input: Input) -> bool:
        """Hand it over if the harness can take it now."""
        runner, run = self._runner, self._runner.run
        if not run or not run.run or self._queue.ledger.in_flight or self.obstacle(look, input):
            return False
        entry = await self._queue.begin(input, run.run, look.conversation.id, runner.address)
        try:
            if terminal := runner.terminal(entry.tag):
                await adapter.send(terminal, look.conversation, input.outgoing)
        except Undeliverable as error:
            await self._queue.finish(session, input, failed("Undeliverable", str(error)))
        return True

    async def follow_up(self, session: Session, adapter: Adapter, conversation: Conversation, input: Input) -> Receipt:
        """Settle the input in flight, if its fate is known. One that is no longer wanted is taken back if it can be."""
        entry, terminal, run = self._queue.entry(input), self._runner.terminal(), self._runner.run
        if (input.withdrawn or not session.running) and await adapter.withdraw(conversation, input.outgoing):
            await self._queue.settle(session, input, Receipt.MISSING)
            return Receipt.MISSING
        same_run = bool(terminal and run and run.run == entry.run)
        handed_over = await self._runner.handed_over(entry.pane, entry.tag, entry.run)
        attempt = Attempt(input.outgoing, same_run, handed_over, self._clock.time() - entry.at)
        receipt = await adapter.receipt(terminal, conversation, attempt)
        await self._queue.settle(session, input, receipt, refused=same_run and bool(handed_over))
        return receipt

    async def answer(self, session: Session, adapter: Adapter | None, asked: Asked | None, input: Input) -> None:
        """An answer goes to the question that it names, or fails. It never waits."""
        queue, run = self._queue, self._runner.run
        entry = queue.entry(input)
        too_late = _ANSWER_UNCONFIRMED if entry.attempts > entry.earlier_attempts else _QUESTION_GONE
        if not (adapter and asked and run and asked.id == input.answers):
            return await queue.finish(session, input, too_late)
        try:
            question = Question(id=asked.id, kind=asked.kind, text=asked.text, options=list(asked.options))
            answer = read_answer(question, clean(input.text))
        except NotAnAnswer as error:
            return await queue.finish(session, input, failed("NotAnAnswer", str(error)))
        entry = await queue.begin(input, run.run or 0, None)
        taken = await adapter.answer(self._runner.terminal(entry.tag), asked, answer, input.outgoing)
        return await queue.finish(session, input, DELIVERED if taken else too_late)

    def explain_wait(self, inputs: Sequence[Input], cause: Cause | None) -> float:
        """Say what the first message is waiting for. Returns the seconds until it is worth looking again."""
        if not inputs:
            return NEVER
        first, entry = inputs[0], self._queue.entry(inputs[0])
        if entry.in_flight and self._runner.headless:
            self._queue.hold(first, _RUNNING, MessagePhase.SENT)
            return NEVER
        if self._first[0] != entry.tag:
            self._first = entry.tag, self._clock.monotonic()
        waited = self._clock.monotonic() - self._first[1]
        if waited < _WORTH_SAYING:
            return 0.02
        if entry.in_flight:
            self._queue.hold(first, cause or _AWAITING_RECEIPT, MessagePhase.SENT)
        elif cause and (named := next((each for each in inputs if each.name), None)):
            self._queue.hold(named, cause)
        return min(max(waited / 20, 0.05), 2) if self._runner.terminal() else NEVER
