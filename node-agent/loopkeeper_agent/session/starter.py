"""Starting a harness, in a terminal or for one message."""

from loopkeeper_agent import metrics
from loopkeeper_agent.delivery.queue import MessageQueue
from loopkeeper_agent.harness.base import CannotStart, NotYet
from loopkeeper_agent.node.slots import Slots
from loopkeeper_agent.runners.base import Runner
from loopkeeper_agent.session.history import History
from loopkeeper_agent.session.launch import Launcher, after_launch
from loopkeeper_agent.session.situation import Situation
from loopkeeper_agent.session.store import SessionStore
from loopkeeper_api.names import directory_name
from loopkeeper_api.runtime.clock import Clock

NODE_FULL, PROFILE_FULL = "NodeFull", "ProfileFull"


class Starter:
    def __init__(
        self,
        launcher: Launcher,
        runner: Runner,
        store: SessionStore,
        queue: MessageQueue,
        slots: Slots,
        history: History,
        clock: Clock,
    ) -> None:
        self._launcher, self._runner, self._store, self._queue = launcher, runner, store, queue
        self._slots, self._history, self._clock = slots, history, clock

    async def start(self, situation: Situation, *, carry_on: bool) -> None:
        """Raises CannotStart. Without `carry_on`, a turn that broke off is left as it is."""
        session, adapter, runner, store = situation.session, situation.adapter, self._runner, self._store
        # A harness that reports its usage can be started with no budget left, since it is given no turn.
        unenforceable = situation.budget_hold if adapter and not adapter.reports_usage else None
        if problem := situation.settings.problem or unenforceable:
            raise CannotStart(problem.reason, problem.message)
        if session.status.slot_wait:
            raise NotYet(PROFILE_FULL, session.status.slot_wait)
        assert adapter  # or the settings would have a problem
        # The slot is taken last, so that a session that cannot start has none, and suspends no other for one.
        if self._slots.is_waiting(directory_name(session.item)):
            self._take_slot(situation)
        await runner.check_start(session)
        first = situation.inputs[0] if runner.headless else None
        launch = await self._launcher.prepare(situation.terms, adapter, store.record, first)
        self._take_slot(situation)

        before = store.record
        if launch.lost and first:  # the prompt is due again, and goes first
            await store.save(before.without_conversation(situation.harness, launch.lost))
            await self._history.emit(session, "session.resume_failed", launch.lost.message, warning=True)
            return
        again = not (before.cleared or before.suspended or runner.headless)
        record = after_launch(before, situation.harness, launch, self._clock.time(), headless=runner.headless)
        record = record.but(server=runner.server, restarts=before.restarts + again)
        await store.save(record if carry_on else record.but(carry_on=None))
        if first:
            await self._queue.begin(first, record.run, launch.conversation.id)
        await runner.start(session, launch, record.run)

        problem = record.conversation_problem
        if problem and problem.reason != "CannotResume" and (launch.lost or not before.run):
            await self._history.emit(session, "session.resume_failed", problem.message, warning=True)
        if before.cleared:
            where = "without a terminal" if runner.headless else f"in {session.status.tmux_session}"
            await self._history.emit(session, "session.spawned", f"{situation.harness} runs {where}")
        elif not runner.headless:
            metrics.RESPAWNS.inc(again)
            after = f" after exit status {before.last_exit.code}" if before.last_exit and before.retry_at else ""
            await self._history.emit(session, "session.respawned", f"started again{after}" if again else "woken")

    def _take_slot(self, situation: Situation) -> None:
        session = situation.session
        rank = -situation.settings.priority, session.metadata.creation_timestamp.timestamp()
        if not self._slots.take(directory_name(session.item), rank):
            raise NotYet(NODE_FULL, f"the node is at maxSessionsPerNode ({situation.config.max_sessions_per_node})")
