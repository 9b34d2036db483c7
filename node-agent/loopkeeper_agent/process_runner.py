"""The runner with no terminal: one headless run per message. A run belongs to the host, not to the agent."""

import contextlib
import shlex
import time
from pathlib import Path

from loopkeeper_agent import transcript
from loopkeeper_agent.harness.base import Attempt, CannotStart, Receipt
from loopkeeper_agent.holding import Holding, NotYet
from loopkeeper_agent.host_client import HostError
from loopkeeper_agent.inbox import DELIVERED, Inbox, Letter, failed
from loopkeeper_agent.outcome import Outcome
from loopkeeper_agent.teardown import tear_down
from loopkeeper_api import labels
from loopkeeper_api.message import MessagePhase
from loopkeeper_api.meta import now
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.session import Activity, Cause, Exit, PaneState, Session, State

STARTED = ".started"

# $0 is the run's files without their suffix. The rename says that the run began, whatever happens next.
_RUN = """
mv "$0.input" "$0.started" || exit
{{ "$@" <"$0.started" 2>&1; echo $? >"$0.ending"; echo; mv "$0.ending" "$0.exit"; }} 2>/dev/null |
  {recorder} >/dev/null 2>&1 &
"""
_CHECK_EVERY = 2.0  # a run that is killed outright writes nothing to wake us
_RUNNING = Cause(reason="Running", message="its run has not ended yet")


class ProcessRunner:
    def __init__(self, holding: Holding) -> None:
        self._holding, self._agent, self._host = holding, holding.agent, holding.agent.host
        self._inbox = Inbox(holding)

    async def reconcile(self, session: Session) -> Outcome:
        holding = self._holding
        await self._end_if_asked(session)
        try:
            if busy := await self._check_run(session):
                self._agent.seats.keep(holding.item)
            letters = await self._inbox.refuse_hopeless(session)
            if not busy and letters and not session.spec.paused and not session.status.moving:
                await self._start(session, letters[0])
                busy = True
        except CannotStart as error:
            for letter in self._inbox.waiting(session)[:2]:
                self._inbox.hold(letter, error.cause)
            waiting = error.cause if isinstance(error, NotYet) else None
            return Outcome(PaneState.ABSENT, waiting=waiting, problem=None if waiting else error.cause, again=3)
        if not busy:
            self._agent.seats.release(holding.item)
        return Outcome(
            PaneState.ABSENT,
            activity=Activity.BUSY if busy else Activity.IDLE if session.running else None,
            released=bool(session.status.moving) and not busy,
            again=_CHECK_EVERY if busy else NEVER,
        )

    async def _end_if_asked(self, session: Session) -> None:
        holding, record = self._holding, self._holding.record
        kept_until = (record.closed_at or NEVER) + self._agent.config.current.retention.stop_harness_after
        asked = session.metadata.annotations.get(labels.RESTARTED_AT)
        if session.spec.state is State.KILLED and not record.cleared:
            await tear_down(holding)
            await holding.save(cleared=True)
            await holding.emit(session, "session.killed", "no run is left, and the transcript is saved")
        elif asked not in (None, record.restarted_at) or (record.unended and time.time() >= kept_until):
            await self._host.stop(holding.place.mark)
            await holding.save(restarted_at=asked)

    async def _start(self, session: Session, letter: Letter) -> None:
        holding, first = self._holding, self._holding.record.cleared
        launch = await holding.prepare(session, letter.outgoing)
        if launch.lost:  # the prompt is due again, and goes first
            letter = self._inbox.waiting(session)[0]
            lost, launch = launch.lost, await holding.prepare(session, letter.outgoing)
            await holding.save(conversation_problem=lost)
        await holding.watch(session, holding.place.dir.runs)
        await self._host.write(self._file(".input"), launch.stdin)
        await self._inbox.begin(letter)
        recorder = transcript.recorder(holding.place, self._agent.config.current.retention.max_transcript_size)
        script = _RUN.format(recorder=shlex.join(recorder))
        # The launcher twice: outside, so that the shell has the session's mark, and inside for the harness.
        shell = ["sh", "-c", f"exec >/dev/null 2>&1; {script}", str(self._file("")), *launch.argv]
        if (await holding.place.run(shell, {})).code != 0:
            raise HostError("a headless run could not be started")
        self._inbox.hold(letter, _RUNNING, MessagePhase.SENT)
        if first:
            await holding.emit(session, "session.spawned", f"{session.status.harness} runs without a terminal")

    async def _check_run(self, session: Session) -> bool:
        """Whether a run is going on. One that has ended is accounted for."""
        holding, place = self._holding, self._holding.place
        if not holding.record.unended:
            return False
        await holding.watch(session, place.dir.runs)
        alive = await self._host.marked(place.mark)  # first: a run writes its status before it is gone
        status = await self._host.read(self._file(".exit"))
        if alive and status is None:
            return True
        await self._host.stop(place.mark)
        code = int(status) if status and status.strip().isdigit() else None
        await holding.remember(session, await holding.adapter(session).recall(holding.conversation(session)))
        for letter in self._inbox.waiting(session)[:1]:
            if self._inbox.entry(letter).in_flight:
                await self._account(session, letter, code)
        await holding.save(ended_run=holding.record.run, last_exit=None if code is None else Exit(code=code, at=now()))
        with contextlib.suppress(HostError):
            for leftover in await self._host.glob(place.dir.runs, "*"):
                await self._host.remove(leftover)
        return False

    async def _account(self, session: Session, letter: Letter, code: int | None) -> None:
        adapter, conversation = self._holding.adapter(session), self._holding.conversation(session)
        if code is None or (code > 128 and adapter.has_receipts):  # cut short from outside
            began = await self._host.glob(self._holding.place.dir.runs, self._file(STARTED).name)
            attempt = Attempt(letter.outgoing, False, None if began else False, NEVER)
            receipt = await adapter.receipt(None, conversation, attempt)
            await self._inbox.settle(session, letter, Receipt.MISSING if receipt is Receipt.PENDING else receipt)
        elif code == 0:
            await self._holding.remember(session, conversation.model_copy(update={"used": True}))
            await self._inbox.finish(session, letter, DELIVERED.model_copy(update={"exit_code": 0}))
        else:
            end = failed("RunFailed", f"its run exited with status {code}; see `kubectl loop logs`", code)
            await self._inbox.finish(session, letter, end)

    def _file(self, suffix: str) -> Path:
        return self._holding.place.dir.runs / f"{self._holding.record.run}{suffix}"
