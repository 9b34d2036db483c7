"""One session's loop, the same for both runners: observe, decide, act, until there is nothing more to do."""

from dataclasses import dataclass, replace

from loopkeeper_agent.delivery.sender import Sender
from loopkeeper_agent.harness.base import CannotStart
from loopkeeper_agent.node.slots import Slots
from loopkeeper_agent.runners.base import Runner
from loopkeeper_agent.sandbox.sandbox import SandboxStarting, SessionSandbox
from loopkeeper_agent.session.adapters import AdapterCache
from loopkeeper_agent.session.bookkeeper import Bookkeeper
from loopkeeper_agent.session.history import History
from loopkeeper_agent.session.interrupts import Interrupter
from loopkeeper_agent.session.launch import Launcher
from loopkeeper_agent.session.lifecycle import ENDINGS, Step, Wait, Wish, next_step
from loopkeeper_agent.session.observation import observe
from loopkeeper_agent.session.reporter import Report, Reporter
from loopkeeper_agent.session.sandbox_keeper import SandboxKeeper
from loopkeeper_agent.session.situation import Situation
from loopkeeper_agent.session.starter import NODE_FULL, Starter
from loopkeeper_agent.session.steps import Steps
from loopkeeper_agent.session.store import SessionStore
from loopkeeper_agent.session.timers import Timers
from loopkeeper_agent.session.turn_tracker import TurnTracker
from loopkeeper_agent.session.watches import Watches
from loopkeeper_api import labels
from loopkeeper_api.config import Config
from loopkeeper_api.profiles import Settings, settings_for
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.session import Activity, Cause, Observed, Session
from loopkeeper_api.turns import QuestionKind

_STEPS_PER_PASS = 20  # then the spec is read again, and other sessions get a turn
_LOOK_EVERY = 30.0
_RETRY_START = 3.0


@dataclass(kw_only=True)
class Driver:
    """The one object that knows all of a session's parts. Each of those knows only the few that it uses."""

    item: str
    runner: Runner
    store: SessionStore
    adapters: AdapterCache
    watches: Watches
    books: Bookkeeper
    tracker: TurnTracker
    timers: Timers
    sender: Sender
    launcher: Launcher
    starter: Starter
    interrupter: Interrupter
    steps: Steps
    reporter: Reporter
    sandbox: SessionSandbox
    keeper: SandboxKeeper
    history: History
    slots: Slots
    clock: Clock
    joined: bool = False  # somebody who can type has attached since the last pass
    _started_for: str = ""  # the message that was first in line at the latest start

    async def reconcile(self, session: Session, config: Config, mismatch: Cause | None) -> Report:
        """With a `mismatch` between our tmux and the server, nothing is ended."""
        settings = settings_for(config, session)
        for _ in range(_STEPS_PER_PASS):
            situation = await self._observe(session, config, settings)
            wish = await self._wish(situation)
            step = next_step(wish, situation.seen.run, self.store.record, config, self.clock.time())
            try:
                if isinstance(step, Wait):
                    return await self._rest(situation, step.seconds, mismatch)
                if mismatch and not self.runner.headless and step in ENDINGS:
                    return await self._rest(situation, NEVER, mismatch)
                if not await self._take(step, situation, wish):
                    suspend_in = config.idle.suspend_after - (wish.idle_for or 0)
                    again = min(max(suspend_in, 0.05), _LOOK_EVERY) if situation.seen.activity else NEVER
                    return await self._rest(situation, again, mismatch)
            except CannotStart as error:
                return await self._rest(situation, _RETRY_START, mismatch, error)
        return Report(None, again=0)

    async def _observe(self, session: Session, config: Config, settings: Settings) -> Situation:
        adapter, record = await self.adapters.get(settings.harness), self.store.record
        if adapter and record.unended:  # before the look, so that no write falls between the two
            await self.watches.follow([*adapter.watched(), *self.runner.watched])
        name, cursor = session.status.harness or "", self.tracker.cursor(session)
        seen = await observe(self.runner, adapter, record, name, cursor)
        if not seen.live and await self.keeper.reattach(session):
            seen = await observe(self.runner, adapter, record, name, cursor)
        seen = replace(seen, gateway=await self.sandbox.counts())
        situation = await self.books.note(session, config, settings, adapter, seen)
        await self.sandbox.follow(situation.terms)
        self.timers.update(self.clock.time(), situation)
        return situation

    async def _wish(self, situation: Situation) -> Wish:
        session, seen, idle_since = situation.session, situation.seen, self.timers.idle_since
        asked = session.metadata.annotations
        self.joined = self.joined and session.running and not seen.live
        # A choice can outlive its turn, and a dialog that is no question spends nothing.
        spends = situation.in_turn and (seen.working or bool(seen.asked and seen.asked.kind is not QuestionKind.CHOICE))
        return Wish(
            state=session.spec.state,
            restarted_at=asked.get(labels.RESTARTED_AT),
            moving=bool(session.status.moving),
            message_waits=bool(situation.inputs),
            urgent=(self.joined and self.store.record.suspended)
            or _first_message(situation) not in ("", self._started_for),
            idle_for=None if idle_since is None else self.clock.time() - idle_since,
            headless=self.runner.headless,
            interrupted_at=asked.get(labels.INTERRUPTED_AT),
            fresh_at=asked.get(labels.FRESH_AT),
            overspending=bool(situation.budget_hold and spends),
            new_credentials=session.running and not situation.in_turn and await self.tracker.credentials_changed(),
            slot_wanted=bool(session.status.yield_slot) or self.slots.is_wanted_back(self.item),
        )

    async def _take(self, step: Step, situation: Situation, wish: Wish) -> bool:
        """False if there was nothing to do."""
        match step:
            case Step.DELIVER:
                return await self._deliver(situation)
            case Step.START:
                await self.starter.start(situation, carry_on=not self.tracker.stopped_on_purpose)
                self.joined, self._started_for = False, _first_message(situation)
            case Step.INTERRUPT:
                if why := await self.interrupter.interrupt(situation, self.timers.between_turns_at):
                    await self.history.emit(situation.session, "session.interrupted", why)
            case Step.SUSPEND:
                self.slots.leaving(self.item)
                await self.steps.suspend(situation, for_another=wish.slot_wanted)
            case _:
                await self.steps.take(step, situation)
        return True

    async def _deliver(self, situation: Situation) -> bool:
        adapter, look = situation.adapter, situation.seen.look
        if self.books.stuck:
            await self.runner.stop()
            return True
        if not (adapter and look and situation.inputs):
            return False
        first = await self.launcher.with_news(situation.session, situation.inputs[0], idle=not situation.in_turn)
        if self.launcher.is_outdated(adapter) and not situation.in_turn:
            await self.steps.take(Step.RESTART, situation)
            return True
        return await self.sender.send(situation.session, adapter, look, first)

    async def _rest(
        self, situation: Situation, again: float, mismatch: Cause | None, blocked: CannotStart | None = None
    ) -> Report:
        """Tidy up, and say how things stand."""
        session, record, runner, live = situation.session, self.store.record, self.runner, situation.seen.live
        await self.store.save(record)  # what was staged for a start that has not come
        report = await self.reporter.report(situation, record, blocked)
        assert report.observed
        changes: dict[str, object] = {"pane": runner.pane_state, "isolation": self.keeper.isolation}
        if runner.headless and not live and session.running and not blocked:
            changes["activity"] = Activity.IDLE
        if mismatch and not runner.headless and not report.observed.problem:
            changes["problem"] = mismatch
        observed = report.observed.model_copy(update=changes)

        if live and session.running and not report.observed.problem:
            self.slots.keep(self.item, self.timers.idle_since)
        elif not (observed.retry_at or isinstance(blocked, SandboxStarting) or _waits_for_slot(observed)):
            self.slots.release(self.item)
        close_in = await self.keeper.close_if_unused(situation, blocked, backing_off=bool(observed.retry_at))
        tend_in = await runner.tend(_status_line(session, observed, live), record.unended, suspended=record.suspended)
        if live and situation.adapter:  # what it watches can grow with what it has read
            await self.watches.follow([*situation.adapter.watched(), *runner.watched])
        elif tend_in == NEVER:
            await self.watches.stop()
        return Report(observed, min(again, report.again, tend_in, close_in))


def _status_line(session: Session, observed: Observed, live: bool) -> str:
    if not session.running:
        words = [str(session.spec.state)]
    elif observed.suspended:
        words = ["suspended"]
    else:
        words = ["running" if live else "exited"]
    if observed.activity is Activity.NEEDS_INPUT:
        words.append("needs input")
    if session.spec.paused:
        words.append("paused")
    return ", ".join(words)


def _waits_for_slot(observed: Observed) -> bool:
    return bool(observed.waiting and observed.waiting.reason == NODE_FULL)


def _first_message(situation: Situation) -> str:
    """Our own words do not count: a new one comes with each start, and would defeat the backoff."""
    return next((each.id for each in situation.inputs if each.name), "")
