"""Carrying out the life-cycle table for a session that has a terminal."""

import asyncio
import contextlib
import time
from datetime import UTC, datetime

from loopkeeper_agent import metrics, transcript
from loopkeeper_agent.delivery import Delivery, PaneTerminal, obstacle
from loopkeeper_agent.harness.base import CannotStart, Look
from loopkeeper_agent.holding import Holding, NotYet
from loopkeeper_agent.inbox import Inbox, Letter
from loopkeeper_agent.lifecycle import ENDINGS, Step, Wait, Wish, after_exit, next_step
from loopkeeper_agent.outcome import Outcome
from loopkeeper_agent.teardown import save_unrecorded, tear_down
from loopkeeper_agent.tmux.client import NameTaken, Owner, Program
from loopkeeper_agent.tmux.pane import REPLAY, Pane
from loopkeeper_api import labels
from loopkeeper_api.quantities import NEVER, format_duration
from loopkeeper_api.session import Activity, Cause, Exit, PaneState, Session

_STEPS_PER_PASS = 20  # then the spec is read again, and other sessions get a turn
_LOOK_EVERY = 30.0
_RETRY_START = 3.0
_RECORDER_DRAINS = 2.0
_NOT_RUNNING = Cause(reason="NotRunning", message="the harness is being started")
_BACKING_OFF = Cause(reason="Backoff", message="the harness keeps exiting; attach to read its output")


class TmuxRunner:
    def __init__(self, holding: Holding) -> None:
        self.joined = False  # somebody who can type has attached since the last pass
        self._holding, self._agent, self._tmux = holding, holding.agent, holding.agent.tmux
        self._inbox = Inbox(holding)
        self._delivery = Delivery(holding, self._inbox)
        self._idle_since: float | None = None
        self._started_for = ""  # the letter that was first in line at the latest start
        self._dead_since = time.monotonic()

    async def reconcile(self, session: Session) -> Outcome:
        """Observe, decide, act, until there is nothing more to do."""
        for _ in range(_STEPS_PER_PASS):
            pane = await self._tmux.look(self._holding.item)
            look, letters = await self._observe(session, pane)
            wish = self._wish(session, pane, look, letters)
            step = next_step(wish, pane, self._holding.record, self._agent.config.current, time.time())
            try:
                if isinstance(step, Wait):
                    return await self._rest(session, pane, look, letters, step.seconds)
                if step in ENDINGS and self._agent.mismatch:
                    return await self._rest(session, pane, look, letters, NEVER)
                if step is not Step.DELIVER:
                    await self._take(step, session, pane, letters)
                elif not (pane and look and letters and await self._delivery.offer(session, pane, look, letters[0])):
                    suspend_in = self._agent.config.current.idle.suspend_after - (wish.idle_for or 0)
                    again = min(max(suspend_in, 0.05), _LOOK_EVERY) if look and look.activity else NEVER
                    return await self._rest(session, pane, look, letters, again)
            except CannotStart as error:
                return await self._rest(session, pane, look, letters, _RETRY_START, error)
        return Outcome(again=0)

    async def _observe(self, session: Session, pane: Pane | None) -> tuple[Look | None, list[Letter]]:
        holding, look = self._holding, None
        with contextlib.suppress(CannotStart):  # its harness is not in the config: it can still be kept or ended
            adapter = holding.adapter(session)
            if pane and pane.live:
                await holding.watch(session)
                look = await adapter.look(PaneTerminal(self._tmux, pane), holding.conversation(session))
                await holding.remember(session, look.conversation)
            elif holding.record.unended:
                await holding.remember(session, await adapter.recall(holding.conversation(session)))
            await self._delivery.check_receipt(session, pane)
        letters = await self._inbox.refuse_hopeless(session)
        if session.spec.paused or session.status.moving:
            letters = [letter for letter in letters if self._inbox.entry(letter).in_flight]
        return look, letters

    def _wish(self, session: Session, pane: Pane | None, look: Look | None, letters: list[Letter]) -> Wish:
        if not (pane and look and look.activity is Activity.IDLE) or pane.attached or letters or look.not_ready:
            self._idle_since = None
        elif self._idle_since is None:
            self._idle_since = time.monotonic()
        self.joined = self.joined and session.running and not (pane and pane.live)
        return Wish(
            state=session.spec.state,
            restarted_at=session.metadata.annotations.get(labels.RESTARTED_AT),
            moving=bool(session.status.moving),
            message_waits=bool(letters),
            urgent=(self.joined and self._holding.record.suspended)
            or _first_message(letters) not in ("", self._started_for),
            idle_for=None if self._idle_since is None else time.monotonic() - self._idle_since,
        )

    async def _take(self, step: Step, session: Session, pane: Pane | None, letters: list[Letter]) -> None:
        holding = self._holding
        match step:
            case Step.START:
                await self._start(session, pane)
                self.joined, self._started_for = False, _first_message(letters)
            case Step.RESTORE:
                await holding.agent.host.stop(holding.place.mark)
                await holding.save(cleared=False)
                await self._run(session, pane, Program(await transcript.replayer(holding.place), REPLAY, None))
            case Step.NOTE_EXIT:
                await self._note_exit(session, pane)
            case Step.SUSPEND:
                await holding.save(stopping=True, suspended=True, failures=0)
                idle = format_duration(self._agent.config.current.idle.suspend_after)
                await holding.emit(session, "session.suspended", f"idle for {idle}; a message or an attach wakes it")
            case Step.RESTART:
                asked = session.metadata.annotations[labels.RESTARTED_AT]
                await holding.save(
                    restarted_at=asked, stopping=holding.record.unended, suspended=False, failures=0, retry_at=0
                )
            case Step.STOP:
                await holding.save(stopping=True)
                await self._stop(pane)
            case Step.RELEASE:
                await holding.save(stopping=holding.record.unended)
                await tear_down(holding)
            case Step.CLEAR:
                await tear_down(holding)
                await self._doubt_last(session, pane.exit if pane else None)
                await holding.save(cleared=True, ended_run=holding.record.run, stopping=False)
                await holding.emit(session, "session.killed", "the harness is stopped and its transcript is saved")

    async def _start(self, session: Session, pane: Pane | None) -> None:
        holding, config, before = self._holding, self._agent.config.current, self._holding.record
        if not pane and await self._tmux.has_session(self._owner(session).name):
            raise self._name_taken(session)
        again = not before.cleared and not before.suspended
        launch = await holding.prepare(session, server=self._tmux.server, restarts=before.restarts + again)
        recorder = transcript.recorder(holding.place, config.retention.max_transcript_size)
        await self._run(session, pane, Program(launch.argv, holding.record.run, recorder, config.tmux.remain_on_exit))
        if before.cleared:
            await holding.emit(
                session, "session.spawned", f"{session.status.harness} runs in {session.status.tmux_session}"
            )
        else:
            metrics.RESPAWNS.inc(again)
            after = f" after exit status {before.last_exit.code}" if before.last_exit and before.retry_at else ""
            await holding.emit(session, "session.respawned", f"started again{after}" if again else "woken")

    async def _run(self, session: Session, pane: Pane | None, program: Program) -> None:
        try:
            await self._tmux.start(self._owner(session), pane, program)
        except NameTaken:
            raise self._name_taken(session) from None

    async def _stop(self, pane: Pane | None) -> None:
        await self._agent.host.stop(self._holding.place.mark)
        for _ in range(50):  # tmux reads the last output before it calls the pane dead
            if not pane or not (pane := await self._tmux.look(pane.item)) or (pane.dead and pane.exit):
                return
            await self._tmux.reap()
            await asyncio.sleep(0.01)

    async def _note_exit(self, session: Session, pane: Pane | None) -> None:
        holding, config, before = self._holding, self._agent.config.current, self._holding.record
        if pane and pane.run == before.run and not pane.exit:  # it closed its terminal, or tmux missed the exit
            await self._stop(pane)
            pane = await self._tmux.look(pane.item)
        ended = pane.exit if pane and pane.run == before.run else None
        await save_unrecorded(holding, pane)
        await self._doubt_last(session, ended)
        policy = session.spec.restart_policy
        await holding.save(after_exit(before, ended, self._tmux.server, policy, config.backoff, time.time()))
        self._dead_since = time.monotonic()
        if session.running and holding.record.suspended and not before.suspended:
            status = f" with status {ended.code}" if ended else ""
            await holding.emit(session, "session.suspended", f"exited{status} under restartPolicy {policy}")

    async def _doubt_last(self, session: Session, ended: Exit | None) -> None:
        at = ended.at.timestamp() if ended and ended.at else time.time()
        with contextlib.suppress(CannotStart):
            if self._holding.record.unended and not self._holding.adapter(session).has_receipts:
                await self._inbox.doubt_last(self._holding.record.run, at)

    async def _rest(
        self,
        session: Session,
        pane: Pane | None,
        look: Look | None,
        letters: list[Letter],
        again: float,
        blocked: CannotStart | None = None,
    ) -> Outcome:
        """Tidy up, and say how things stand."""
        holding, record = self._holding, self._holding.record
        live = bool(pane and pane.live)
        asleep = session.running and record.suspended and not live and not letters and not blocked
        backing_off = session.running and not (live or asleep or blocked) and record.retry_at > time.time()
        cause: Cause | None = blocked.cause if blocked else _BACKING_OFF if backing_off else _NOT_RUNNING
        if pane and look:
            cause = obstacle(pane, look, letters[0]) if letters else None
            again = min(again, look.again or NEVER)
        again = min(again, self._delivery.explain_wait(letters, pane, cause))
        if not session.running or asleep or (session.status.moving and not pane):
            self._agent.seats.release(holding.item)
        elif live:
            self._agent.seats.keep(holding.item)
        if pane:
            again = min(again, await self._tend(pane, _status_line(session, pane, look, asleep=asleep)))
        return Outcome(
            pane=PaneState.LIVE if live else PaneState.DEAD if pane else PaneState.ABSENT,
            activity=look.activity if look else None,
            suspended=asleep,
            retry_at=datetime.fromtimestamp(int(record.retry_at), UTC) if backing_off else None,
            waiting=blocked.cause if isinstance(blocked, NotYet) else None,
            problem=blocked.cause if blocked and not isinstance(blocked, NotYet) else self._agent.mismatch,
            released=bool(session.status.moving and not pane),
            again=again,
        )

    async def _tend(self, pane: Pane, label: str) -> float:
        """Keep the name, the status line and the recorder right. Returns the seconds until more is due."""
        holding = self._holding
        if pane.renamed and not await self._tmux.has_session(pane.name):
            await self._tmux.restore_name(pane)
        if pane.label != label:
            await self._tmux.label(pane, label)
        if pane.live and not pane.piped:
            await save_unrecorded(holding, pane)
            limit = self._agent.config.current.retention.max_transcript_size
            await self._tmux.record(pane, transcript.recorder(holding.place, limit))
        elif pane.dead and pane.piped:
            # tmux keeps a dead pane's pipe open, and a thousand idle recorders are real memory.
            if (left := self._dead_since + _RECORDER_DRAINS - time.monotonic()) > 0:
                return left
            await self._agent.host.stop(holding.place.recorder_mark)
            if holding.record.suspended:
                await self._agent.host.stop(holding.place.mark)
            await holding.unwatch()
        return NEVER

    def _owner(self, session: Session) -> Owner:
        if not (name := session.status.tmux_session):
            raise CannotStart("NoName", "the operator has not named the tmux session")
        return Owner(self._holding.item, session.name, str(session.item), name, self._holding.place.dir.workspace)

    @staticmethod
    def _name_taken(session: Session) -> CannotStart:
        name = session.status.tmux_session
        return CannotStart("NameTaken", f"tmux has a session {name} that is not ours; rename it or end it")


def _status_line(session: Session, pane: Pane, look: Look | None, *, asleep: bool) -> str:
    if not session.running:
        words = [str(session.spec.state)]
    elif asleep:
        words = ["suspended"]
    else:
        words = ["running" if pane.live else "exited"]
    if look and look.activity is Activity.NEEDS_INPUT:
        words.append("needs input")
    if session.spec.paused:
        words.append("paused")
    return ", ".join(words)


def _first_message(letters: list[Letter]) -> str:
    """Our own letters do not count: a new one comes with each start, and would defeat the backoff."""
    return next((letter.id for letter in letters if letter.name), "")
