"""Carrying out the steps of the life cycle that end a run, or deal with its end."""

from loopkeeper_agent.runners.base import Runner
from loopkeeper_agent.session import turns
from loopkeeper_agent.session.bookkeeper import Bookkeeper
from loopkeeper_agent.session.history import History
from loopkeeper_agent.session.lifecycle import Step, after_exit
from loopkeeper_agent.session.situation import Situation
from loopkeeper_agent.session.store import SessionStore
from loopkeeper_agent.session.turn_tracker import TurnTracker
from loopkeeper_api import labels
from loopkeeper_api.quantities import format_duration
from loopkeeper_api.runtime.clock import Clock


class Steps:
    def __init__(
        self,
        runner: Runner,
        store: SessionStore,
        books: Bookkeeper,
        tracker: TurnTracker,
        history: History,
        clock: Clock,
    ) -> None:
        self._runner, self._store, self._books, self._tracker = runner, store, books, tracker
        self._history, self._clock = history, clock

    async def take(self, step: Step, situation: Situation) -> None:
        session, runner, store, tracker = situation.session, self._runner, self._store, self._tracker
        asked = session.metadata.annotations
        match step:
            case Step.RESTORE:
                await runner.stop()
                await store.save(store.record.but(cleared=False))
                await runner.restore(session)
            case Step.NOTE_EXIT:
                await self._note_exit(situation)
            case Step.RESTART:
                await tracker.save(turns.after_repair(tracker.log, self._clock.time()))
                stamp = asked.get(labels.RESTARTED_AT, store.record.restarted_at)
                await store.save(store.record.awake().but(restarted_at=stamp, stopping=bool(store.record.unended)))
            case Step.FORGET:
                await tracker.save(turns.afresh(tracker.log, self._clock.time()))
                record = store.record.without_conversation(situation.harness).awake()
                await store.save(record.but(fresh_at=asked[labels.FRESH_AT]))
                await self._history.emit(session, "session.fresh", "a new conversation begins in the same workspace")
            case Step.STOP:
                await store.save(store.record.but(stopping=True))
                await runner.stop()
            case Step.RELEASE:
                await store.save(store.record.but(stopping=bool(store.record.unended)))
                await runner.clear(store.record.unended)
            case Step.CLEAR:
                await self._clear(situation)

    async def suspend(self, situation: Situation, *, for_another: bool) -> None:
        await self._store.save(self._store.record.but(stopping=True, suspended=True, failures=0))
        idle = format_duration(situation.config.idle.suspend_after)
        why = "idle, and another session needs its slot" if for_another else f"idle for {idle}"
        await self._history.emit(situation.session, "session.suspended", f"{why}; a message or an attach wakes it")

    async def _note_exit(self, situation: Situation) -> None:
        session, runner, store = situation.session, self._runner, self._store
        ended = await runner.collect(store.record.run)
        if situation.inputs:  # a program can outlive its pane or its launcher, and still take a message in
            await runner.stop()
        await self._books.after_run(situation, ended, headless=runner.headless)
        before, policy = store.record, session.spec.restart_policy
        if runner.headless:
            return await store.save(before.ended().but(last_exit=ended))
        store.stage(after_exit(before, ended, runner.server, policy, situation.config.backoff, self._clock.time()))
        if session.running and store.record.suspended and not before.suspended:
            status = f" with status {ended.code}" if ended else ""
            await self._history.emit(session, "session.suspended", f"exited{status} under restartPolicy {policy}")
        return None

    async def _clear(self, situation: Situation) -> None:
        session, adapter, store, tracker = situation.session, situation.adapter, self._store, self._tracker
        run = situation.seen.run
        if situation.in_turn:
            why = "The turn was interrupted because the session was closed."
            await tracker.save(turns.after_stop(tracker.log, why, self._clock.time(), resume=True))
        await store.save(store.record.but(stopping=bool(store.record.unended)))
        await self._runner.clear(store.record.unended)
        if adapter and store.record.unended:
            await tracker.take(session, await adapter.read(tracker.cursor(session)), situation.config, live=False)
        await self._books.after_run(situation, run.exit if run else None, headless=self._runner.headless)
        await store.save(store.record.ended().but(cleared=True))
        await self._history.emit(session, "session.killed", "the harness is stopped and its transcript is saved")
