"""One work item on this node: whose it is, what becomes of it when that resource goes, and its report."""

import time

from loopkeeper_agent.harness.base import CannotStart
from loopkeeper_agent.holding import Holding
from loopkeeper_agent.host_client import HostError
from loopkeeper_agent.outcome import Outcome
from loopkeeper_agent.process_runner import ProcessRunner
from loopkeeper_agent.retention import delete_if_expired
from loopkeeper_agent.state import AgentState
from loopkeeper_agent.teardown import tear_down
from loopkeeper_agent.tmux.control import TmuxRefused
from loopkeeper_agent.tmux_runner import TmuxRunner
from loopkeeper_api.attach import attach_command
from loopkeeper_api.lease import Active
from loopkeeper_api.meta import find_condition
from loopkeeper_api.names import TmuxName
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.settings import setting
from loopkeeper_api.session import Cause, Observed, PaneState, Runner, Session, State, holder

_RETRY = 2.0
_FRESH_START = {"suspended": False, "failures": 0, "retry_at": 0}


class Keeper:
    def __init__(self, agent: AgentState, item: str) -> None:
        self.deleted: dict[str, Session] = {}  # resources that were seen to go, by name
        self.joined = False
        self._agent, self._item = agent, item
        self._holding: Holding | None = None
        self._runner: TmuxRunner | ProcessRunner | None = None
        self._claim: tuple[str, int | None] | None = None
        self._missing_since: float | None = None

    @property
    def active(self) -> Active | None:
        """What the Lease says about this item."""
        if pane := self._agent.tmux.panes.get(self._item):
            return Active(pane.resource, pane.name)
        if self._holding and (record := self._holding.record).unended and not record.cleared:
            return Active(record.resource, TmuxName(""))
        return None

    async def reconcile(self) -> float | None:
        """The seconds until the next pass, or None when there is nothing left to keep."""
        session = holder(self._agent.sessions.find(self._item))
        if not self._agent.connected:
            if session and self._agent.outage:
                self._report(session, Outcome(problem=self._agent.outage))
            return NEVER
        try:
            outcome = await self._reconcile(session)
        except CannotStart as error:
            outcome = Outcome(self._pane_state(), problem=error.cause, again=_RETRY)
        except (HostError, TmuxRefused) as error:
            if not self._agent.connected:
                raise
            outcome = Outcome(self._pane_state(), problem=Cause(reason="HostError", message=str(error)), again=_RETRY)
        if session and outcome and (outcome.pane or outcome.problem):
            self._report(session, outcome)
        return outcome.again if outcome else None

    async def _reconcile(self, session: Session | None) -> Outcome | None:
        gone = list(self.deleted)
        holding = await self._load(session)
        pane = self._agent.tmux.panes.get(self._item)
        owner = pane.resource if pane else holding.record.resource
        if owner and (owner in gone or not session or session.name != owner):
            if self._agent.mismatch and pane:
                return Outcome(self._pane_state(), problem=self._agent.mismatch)
            if not session and owner not in gone and (grace := await self._grace_left(owner)) > 0:
                return Outcome(again=min(grace, _RETRY * 5))
            await self._give_up(holding, owner, session)
        for name in gone:  # one that went during the wait above is dealt with in the next pass
            del self.deleted[name]
        self._missing_since = None
        if not session:
            await delete_if_expired(holding)
            return None
        await self._follow_spec(holding, session)
        if not self._runner:
            self._runner = (ProcessRunner if session.status.runner is Runner.PROCESS else TmuxRunner)(holding)
        if isinstance(self._runner, TmuxRunner) and self.joined:
            self._runner.joined, self.joined = True, False
        return await self._runner.reconcile(session)

    async def _load(self, session: Session | None) -> Holding:
        """Anew for each claim: on a shared volume, another node may have had the directory in between."""
        claim = (session.metadata.uid, session.status.claim) if session else self._claim
        if not self._holding or claim != self._claim:
            if self._holding:
                await self._holding.workspace.cancel()
            holding = Holding(self._agent, self._item)
            await holding.load()
            self._holding, self._runner, self._claim = holding, None, claim
        return self._holding

    async def _grace_left(self, owner: str) -> float:
        """For a resource that is merely not in our list. It may be on its way back from a backup."""
        if not self.active:
            return 0
        found = await self._agent.sessions.read(owner)
        if found and found.status.node_name:
            return _RETRY if found.status.node_name == self._agent.node else 0
        self._missing_since = self._missing_since or time.monotonic()
        return self._missing_since + self._agent.config.current.clear_orphans_after - time.monotonic()

    async def _give_up(self, holding: Holding, owner: str, successor: Session | None) -> None:
        """The resource that had the session is deleted, has moved away, or gives way to another."""
        was_active = self.active
        await tear_down(holding)
        self._runner = None
        if self._agent.shared_storage and not successor and await self._moved_on(holding, owner):
            return
        record = holding.record
        await holding.save(
            resource="", cleared=True, stopping=False, ended_run=record.run, closed_at=record.closed_at or time.time()
        )
        if was_active:
            why = f"{successor.name} takes over" if successor and successor.name != owner else "it has left this node"
            before = self.deleted.get(owner) or self._agent.sessions.get(owner)
            await holding.emit(before, "session.killed", f"{owner} is cleared, with its transcript saved: {why}")

    async def _moved_on(self, holding: Holding, owner: str) -> bool:
        """Whether the directory is another node's to write."""
        await holding.load()
        return holding.record.node != self._agent.node or await self._agent.sessions.read(owner) is not None

    async def _follow_spec(self, holding: Holding, session: Session) -> None:
        """Put on record whose session this is and what it asks for, and tell of what has changed."""
        before, state, node = holding.record, session.spec.state, self._agent.node
        changes: dict[str, object] = {"work_item": str(session.item), "resource": session.name, "node": node}
        if before.resource != session.name:
            changes |= _FRESH_START | self._new_tenure(holding, session)
        if (pane := self._agent.tmux.panes.get(self._item)) and pane.run and pane.run > before.run:
            changes |= {"run": pane.run, "cleared": False, "server": self._agent.tmux.server}  # the record was lost
        if state is not before.state or before.resource != session.name:
            closed_at = None if session.running else before.closed_at or time.time()
            changes |= {"state": state, "closed_at": closed_at} | (_FRESH_START if session.running else {})
        announced = find_condition(session.status.conditions, "Announced")
        if announced and (announced.status == "True" or announced.reason.endswith("Failed")):
            changes["announcement"] = announced.reason
        try:
            await holding.save(**changes)
        except HostError:
            if state is State.KILLED and not self._agent.mismatch:  # a full disk must not keep a harness alive
                await self._agent.host.stop(holding.place.mark)
            raise

        if before.node not in ("", node):
            await holding.note("session.moved", f"moved from node {before.node} to {node}")
        if announced and holding.record.announcement != before.announcement:
            bad = announced.status != "True"
            event = "session.announce_failed" if bad else "session.announced"
            await holding.note(event, session.status.announcement_url or announced.message, warning=bad)
        if state is State.RETAINED and before.state is not state and before.run:
            how = attach_command(session, embedded=bool(setting("LOCAL_DIR"))) if session.status.tmux_session else None
            await holding.emit(session, "session.retained", f"kept for reading: {how or 'kubectl loop logs'}")

    def _new_tenure(self, holding: Holding, session: Session) -> dict[str, object]:
        """A resource is new to this directory. It continues the conversation, if the harness can."""
        record, name, seen = holding.record, session.status.harness or "", session.status.observed
        changes: dict[str, object] = {"restarts": 0, "last_exit": None, "conversation_problem": None}
        harness = self._agent.config.current.harnesses.get(name)
        if harness and harness.kind == "command" and not harness.resume_command and name in record.conversations:
            changes["conversations"] = {key: value for key, value in record.conversations.items() if key != name}
            changes["conversation_number"] = record.conversation_number + 1
        if not record.run and seen and seen.node_name != self._agent.node and seen.pane is not PaneState.ABSENT:
            gone = f"the conversation and the workspace stayed on node {seen.node_name}; this is a fresh start"
            changes["conversation_problem"] = Cause(reason="NodeLost", message=gone)
        return changes

    def _pane_state(self) -> PaneState:
        pane = self._agent.tmux.panes.get(self._item)
        return PaneState.ABSENT if not pane else PaneState.LIVE if pane.live else PaneState.DEAD

    def _report(self, session: Session, outcome: Outcome) -> None:
        known = session.observed or Observed()
        record = self._holding.record if self._holding and self._holding.record.resource == session.name else None
        observed = Observed(
            node_name=self._agent.node,
            generation=session.metadata.generation,
            claim=session.status.claim or 0,
            pane=outcome.pane,
            activity=outcome.activity,
            restarts=(record or known).restarts,
            last_exit=(record or known).last_exit,
            conversation=record.conversation_problem if record else known.conversation,
            suspended=outcome.suspended or None,
            retry_at=outcome.retry_at,
            waiting=outcome.waiting,
            problem=outcome.problem,
            released=outcome.released or None,
        )
        self._agent.reporter.session(session, observed)
