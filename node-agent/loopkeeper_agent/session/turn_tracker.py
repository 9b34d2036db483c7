"""Following a session's turns: their replies, their failures and what they cost."""

from dataclasses import dataclass, replace

from loopkeeper_agent.delivery import input as inputs
from loopkeeper_agent.delivery.input import Input
from loopkeeper_agent.delivery.queue import MessageQueue
from loopkeeper_agent.harness.reading import Asked, EndedTurn, Reading
from loopkeeper_agent.harness.text import clean
from loopkeeper_agent.session import budget, turns
from loopkeeper_agent.session.store import SessionStore
from loopkeeper_agent.session.turns import TurnLog
from loopkeeper_agent.workspace.credentials import Credentials
from loopkeeper_api.config import Config
from loopkeeper_api.masking import masked
from loopkeeper_api.meta import Json
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.session import Session
from loopkeeper_api.turns import MAX_QUESTION, MAX_REPLY, LastTurn, Question, Reply, TurnFailure, TurnOutcome

_SAVE_EVERY = 30.0  # tokens alone can be counted again from the stored cursor
_CHECK_CREDENTIALS_EVERY = 3.0
_AFTER_REOPENING = 1.0  # for a message that comes with it, which then takes the place of carrying on
_MAX_OPTIONS, _MAX_OPTION = 50, 1000
_RESTARTED = "You were interrupted in the middle of a turn and have been restarted."


@dataclass(frozen=True)
class OwnInputs:
    due: list[Input]
    again: float = NEVER  # seconds until another is due


class TurnTracker:
    def __init__(self, store: SessionStore, queue: MessageQueue, credentials: Credentials, clock: Clock) -> None:
        self.log = store.record.turns  # ahead of the record by what can be read again
        self.progress_at = 0.0
        self._store, self._queue, self._credentials, self._clock = store, queue, credentials, clock
        self._saved_at = self._checked_at = self._closed_at = 0.0
        self._question: tuple[Asked, Question] | None = None

    def cursor(self, session: Session) -> Json:
        return self.log.cursors.get(session.status.harness or "", {})

    async def take(self, session: Session, reading: Reading, config: Config, *, live: bool) -> None:
        now, ledger = self._clock.time(), self._queue.ledger
        log, ledger.last_input_at = turns.after_clock_set_back(self.log, ledger.last_input_at, now)
        if reading.cursor != self.cursor(session):
            log = log.but(cursors=log.cursors | {session.status.harness or "": reading.cursor})
        if reading.usage:
            log = budget.after_spending(log, reading.usage, config.prices, now)
        ended = [turn for turn in reading.turns if turn.ended_at >= log.since]
        for turn in ended:
            log = await self._after_turn(session, log, turn, config)
        if reading.progress_at:
            self.progress_at = max(self.progress_at, reading.progress_at)
            log = turns.after_progress(log, reading.progress_at)
        if ended or not live or abs(now - self._saved_at) > _SAVE_EVERY:
            await self.save(log)
        self.log = log

    async def add(self, session: Session, turn: EndedTurn, config: Config) -> None:
        """A turn that the harness's own records do not show."""
        await self.save(await self._after_turn(session, self.log, turn, config))

    async def save(self, log: TurnLog) -> None:
        await self._store.save(self._store.record.but(turns=log))
        self.log, self._saved_at = log, self._clock.time()

    async def shown(self, asked: Asked | None) -> Question | None:
        """The question as others may read it."""
        if asked and not (self._question and self._question[0] == asked):
            secrets = await self._credentials.values()
            question = Question(
                id=asked.id,
                kind=asked.kind,
                text=_cut(masked(clean(asked.text), secrets), MAX_QUESTION),
                options=[masked(clean(option), secrets)[:_MAX_OPTION] for option in asked.options[:_MAX_OPTIONS]],
                asked_at=turns.moment(asked.at),
            )
            self._question = asked, question
        return self._question[1] if asked and self._question else None

    def own_inputs(self, session: Session, *, others_wait: bool, working: bool) -> OwnInputs:
        """The prompt, and any request to carry on."""
        record, now, ledger = self._store.record, self._clock.time(), self._queue.ledger
        if not session.running:
            self._closed_at = now
            return OwnInputs([])
        own = [inputs.carry_on(str(record.carry_on), _RESTARTED)] if record.carry_on else []
        own += inputs.prompt(session, record.conversation_number)
        if not (pending := turns.pending_carry_on(self.log, ledger.last_input_at)):
            return OwnInputs(own)
        if self._closed_at:
            pending = pending.model_copy(update={"due": max(pending.due, now + _AFTER_REOPENING)})
            self.log, self._closed_at = self.log.but(carry_on=pending), 0
        if wait := pending.wait(now):
            return OwnInputs(own, wait)
        if pending.compact:
            own.insert(0, inputs.compact(pending.key))
        request = inputs.carry_on(pending.key, pending.why)
        if self._queue.entry(request).in_flight or not (others_wait or working):
            own.append(request)
        return OwnInputs(own)

    @property
    def will_carry_on(self) -> bool:
        return bool(turns.pending_carry_on(self.log, self._queue.ledger.last_input_at))

    def last_turn(self, *, working: bool) -> LastTurn | None:
        return turns.last_turn(self.log, self._queue.ledger.last_input_at, working=working)

    @property
    def stopped_on_purpose(self) -> bool:
        """Whether the turn that the harness's records show as broken off is one that we ended."""
        return self.log.stopped_at >= max(self.log.ended_at, self._queue.ledger.last_input_at, 1)

    @property
    def check_credentials_in(self) -> float:
        return _CHECK_CREDENTIALS_EVERY if self.log.refused_credentials else NEVER

    async def credentials_changed(self) -> bool:
        """Since the model's provider refused them."""
        if self._clock.monotonic() < self._checked_at + self.check_credentials_in:
            return False
        self._checked_at = self._clock.monotonic()
        return await self._credentials.digest() != self.log.refused_credentials

    async def _after_turn(self, session: Session, log: TurnLog, turn: EndedTurn, config: Config) -> TurnLog:
        if turn.words:
            turn = replace(turn, words=masked(clean(turn.words[: MAX_REPLY * 4]), await self._credentials.values()))
        entries = self._queue.ledger.entries
        carries_on = any(entries[id].kind == inputs.CARRY_ON for id in turn.messages if id in entries)
        if turn.outcome is TurnOutcome.ANSWERED and turn.words.strip():
            ids = set(turn.messages)
            if carries_on:
                ids |= {id for id, entry in entries.items() if entry.end and log.replied_until <= entry.at}
                ids -= {id for id in ids - turn.messages if entries[id].at > turn.started_at or entries[id].kind}
            reply = Reply(
                turn=turns.turn_id(turn.key), text=_cut(turn.words, MAX_REPLY), at=turns.moment(turn.ended_at)
            )
            await self._queue.add_reply(ids, reply)
            if inputs.prompt_id(session, self._store.record.conversation_number) in ids:
                log = log.but(prompt_reply=reply)
        if turn.outcome is TurnOutcome.ANSWERED:
            log = log.but(replied_until=turn.ended_at)
        elif not carries_on:
            began = [entries[id].at for id in turn.messages if id in entries]
            log = log.but(replied_until=min([turn.started_at, *began]))
        log = turns.after_turn(log, turn, config.backoff, self._clock.time())
        if log.failure == TurnFailure.AUTHENTICATION_FAILED and not log.refused_credentials:
            log = log.but(refused_credentials=await self._credentials.digest(as_started=True))
        return log


def _cut(text: str, limit: int) -> str:
    """One that is cut has exactly `limit` characters."""
    note = "\n\n(Cut here. The rest is in the terminal, and in `kubectl loop logs`.)"
    return text if len(text) < limit else text[: limit - len(note)] + note
