"""Keeping a session's sandbox for as long as it is needed, and its terminal in a pane."""

from loopkeeper_agent.harness.base import CannotStart, Place
from loopkeeper_agent.runners.base import Runner
from loopkeeper_agent.sandbox.sandbox import SessionSandbox
from loopkeeper_agent.session.history import History
from loopkeeper_agent.session.situation import Situation
from loopkeeper_agent.session.starter import NODE_FULL, PROFILE_FULL
from loopkeeper_agent.session.store import SessionStore
from loopkeeper_agent.session.work_meter import WorkMeter
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.session import Isolation, Session, State

_AFTER_MEASURING = 0.1


class SandboxKeeper:
    def __init__(
        self,
        place: Place,
        sandbox: SessionSandbox,
        runner: Runner,
        store: SessionStore,
        meter: WorkMeter,
        history: History,
    ) -> None:
        self._place, self._sandbox, self._runner, self._store = place, sandbox, runner, store
        self._meter, self._history = meter, history
        self._looked_for: object = None

    @property
    def isolation(self) -> Isolation | None:
        return Isolation.SANDBOX if self._place.sandbox else Isolation.SHARED if self._store.record.run else None

    async def reattach(self, session: Session) -> bool:
        """Give a harness that has outlived its pane a new one. False if it has ended too."""
        record, runner, sandbox = self._store.record, self._runner, self._sandbox
        wanted = record.unended and not (record.stopping or runner.headless or session.spec.state is State.KILLED)
        # Once, or a sandbox that only claims to have a terminal would keep the agent at it.
        if not (wanted and sandbox.is_open) or self._looked_for == (record.run, runner.server):
            return False
        found = await sandbox.ask("terminal", record.run, 0)
        if found:
            await self._store.save(record.but(server=runner.server))
            await runner.reattach(session, self._place.outside(sandbox.reattach(str(record.run)), {}), record.run)
            await self._history.note("session.reattached", "the harness ran on in its sandbox, and has a pane again")
        self._looked_for = record.run, runner.server
        return bool(found)

    async def close_if_unused(self, situation: Situation, blocked: CannotStart | None, *, backing_off: bool) -> float:
        """Returns the seconds until that may be due."""
        queued = blocked and blocked.cause.reason in (NODE_FULL, PROFILE_FULL)
        will_start = situation.session.running and (backing_off or (blocked and not queued))
        if not self._sandbox.is_open or situation.seen.live or will_start:
            return NEVER
        if self._meter.busy and not situation.session.status.moving:
            return _AFTER_MEASURING
        await self._sandbox.close()
        return NEVER
