"""One work item on this node: which resource it belongs to, and what becomes of it when that resource goes."""

from collections.abc import Callable

from loopkeeper_agent.harness.base import CannotStart
from loopkeeper_agent.host.client import HostError
from loopkeeper_agent.node.connection import Connection
from loopkeeper_agent.node.identity import Node
from loopkeeper_agent.node.status_writer import StatusWriter
from loopkeeper_agent.session.directory import Directory
from loopkeeper_agent.session.driver import Driver
from loopkeeper_agent.session.record import Record
from loopkeeper_agent.session.reporter import Report
from loopkeeper_agent.session.spec import announcement, follow_spec
from loopkeeper_agent.tmux.control import TmuxError, TmuxRefused
from loopkeeper_agent.tmux.pane import Pane
from loopkeeper_api.attach import attach_command
from loopkeeper_api.lease import Active
from loopkeeper_api.names import TmuxName
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Cause, Observed, PaneState, Session, State, holder

_RETRY = 2.0
_OUTLASTS_A_PROBLEM = {
    "restarts",
    "last_exit",
    "conversation",
    "last_turn",
    "prompt_reply",
    "usage",
    "work",
    "isolation",
    "gateway",
}


class SessionReconciler:
    def __init__(
        self,
        item: str,
        *,
        node: Node,
        sessions: Store[Session],
        writer: StatusWriter,
        connection: Connection,
        config: LiveConfig,
        pane: Callable[[], Pane | None],
        open_directory: Callable[[], Directory],
        clock: Clock,
    ) -> None:
        self.deleted: dict[str, Session] = {}  # resources that were seen to go, by name
        self.joined = False  # somebody who can type has attached
        self._item, self._node, self._sessions, self._writer = item, node, sessions, writer
        self._connection, self._config, self._clock = connection, config, clock
        self._pane, self._open_directory = pane, open_directory
        self._directory: Directory | None = None
        self._driver: Driver | None = None
        self._claim: tuple[str, int | None] | None = None
        self._missing_since: float | None = None

    @property
    def active(self) -> Active | None:
        """What the Lease says about this item."""
        if pane := self._pane():
            return Active(pane.resource, pane.name)
        if self._directory and (record := self._directory.store.record).unended and not record.cleared:
            return Active(record.resource, TmuxName(""))
        return None

    async def reconcile(self) -> float | None:
        """The seconds until the next pass, or None when there is nothing left to keep."""
        session = holder(self._sessions.find(self._item))
        if not self._connection.up:
            if session and self._connection.outage:
                self._write(session, _with_problem(session, self._connection.outage, None))
            return NEVER
        try:
            report = await self._reconcile(session)
        except CannotStart as error:
            report = self._blocked(session, error.cause, _RETRY)
        except (HostError, TmuxRefused) as error:
            if not self._connection.up:
                raise
            report = self._blocked(session, Cause(reason="HostError", message=str(error)), _RETRY)
        except (KubeError, TmuxError):
            raise
        except Exception as error:
            await self._own_up(session, error)
            raise
        if session and report and report.observed:
            self._write(session, report.observed)
        return report.again if report else None

    async def _own_up(self, session: Session | None, error: Exception) -> None:
        """A fault of ours may come back at each try. It must show, and must not keep a closed session working."""
        if not session:
            return
        why = f"the node agent fails on this session ({type(error).__name__}); its log has the details"
        if observed := self._blocked(session, Cause(reason="AgentError", message=why), _RETRY).observed:
            self._write(session, observed)
        if self._directory and not session.running and not self._connection.mismatch:
            await self._directory.place.stop(self._directory.place.mark)

    async def _reconcile(self, session: Session | None) -> Report | None:
        gone, pane = list(self.deleted), self._pane()
        directory = await self._load(session)
        owner = pane.resource if pane else directory.store.record.resource
        if owner and (owner in gone or not session or session.name != owner):
            if self._connection.mismatch and pane:
                return self._blocked(session, self._connection.mismatch, NEVER)
            if not session and owner not in gone and (grace := await self._grace_left(owner)) > 0:
                return Report(None, min(grace, _RETRY * 5))
            await self._give_up(directory, owner, session)
        for name in gone:  # one that went during the wait above is dealt with in the next pass
            del self.deleted[name]
        self._missing_since = None
        if not session:
            await directory.stop_background_work()
            await directory.sandbox.close()
            await directory.retention.delete_if_expired(directory.store.record, self._config.current)
            return None
        await self._follow_spec(directory, session)
        self._driver = self._driver or directory.driver(session)
        self._driver.joined, self.joined = self._driver.joined or self.joined, False
        report = await self._driver.reconcile(session, self._config.current, self._connection.mismatch)
        return await directory.retention.save_if_expired(session, directory.store.record, self._config.current, report)

    async def _load(self, session: Session | None) -> Directory:
        """Anew for each claim: on a shared volume, another node may have had the directory in between."""
        claim = (session.metadata.uid, session.status.claim) if session else self._claim
        if not self._directory or claim != self._claim:
            if self._directory:
                await self._directory.stop_background_work()
            directory = self._open_directory()
            try:
                await directory.load()
            except CannotStart:  # a record that we must not touch does not keep a harness alive
                if self.deleted or (session and session.spec.state is State.KILLED):
                    await directory.clear()
                raise
            self._directory, self._driver, self._claim = directory, None, claim
        return self._directory

    async def _grace_left(self, owner: str) -> float:
        """For a resource that is merely not in our list. It may be on its way back from a backup."""
        if not self.active:
            return 0
        if owner in self._sessions.unreadable:
            return NEVER
        found = await self._sessions.read(owner)
        if found and found.status.node_name:
            return _RETRY if found.status.node_name == self._node.name else 0
        self._missing_since = self._missing_since or self._clock.monotonic()
        return self._missing_since + self._config.current.clear_orphans_after - self._clock.monotonic()

    async def _give_up(self, directory: Directory, owner: str, successor: Session | None) -> None:
        """The resource that had the session is deleted, has moved away, or gives way to another."""
        was_active, store = self.active, directory.store
        await directory.clear()
        self._driver = None
        if self._node.shared_storage and not successor and await self._moved_on(directory, owner):
            return
        if not store.lost:  # or the next resource would not know to recover it
            closed_at = store.record.closed_at or self._clock.time()
            await store.save(store.record.ended().but(resource="", cleared=True, closed_at=closed_at))
        if was_active:
            why = f"{successor.name} takes over" if successor and successor.name != owner else "it has left this node"
            before = self.deleted.get(owner) or self._sessions.get(owner)
            await directory.history.emit(
                before, "session.killed", f"{owner} is cleared, with its transcript saved: {why}"
            )

    async def _moved_on(self, directory: Directory, owner: str) -> bool:
        """Whether the directory is another node's to write."""
        await directory.store.load()
        return directory.store.record.node != self._node.name or await self._sessions.read(owner) is not None

    async def _follow_spec(self, directory: Directory, session: Session) -> None:
        store, history, pane = directory.store, directory.history, self._pane()
        lost = store.lost
        before = await directory.recover(session) if lost else store.record
        record = follow_spec(before, session, self._node.name, self._config.current, self._clock.time())
        if pane and pane.run and pane.run > record.run:  # the directory was restored from an older backup
            record = record.but(run=pane.run, cleared=False, server=directory.tmux_server)
        try:
            if store.used:
                await store.save(record)
            else:
                store.stage(record)
        except HostError:
            if not session.running and not self._connection.mismatch:  # a full disk must not keep a harness working
                await directory.place.stop(directory.place.mark)
            raise
        if not session.running:
            await directory.cancel_checkout()
        if lost:
            message = (
                "session.json was missing or damaged, and is made again from the resource, the ledger and the harness"
            )
            await history.emit(session, "session.recovered", message, warning=True)
        await self._tell_changes(directory, session, before)

    async def _tell_changes(self, directory: Directory, session: Session, before: Record) -> None:
        history, state = directory.history, session.spec.state
        if before.node not in ("", self._node.name):
            await history.note("session.moved", f"moved from node {before.node} to {self._node.name}")
        if (announced := announcement(session)) and announced.reason != before.announcement:
            bad = announced.status != "True"
            event = "session.announce_failed" if bad else "session.announced"
            await history.note(event, session.status.announcement_url or announced.message, warning=bad)
        if state is State.RETAINED and before.state is not state and before.run:
            how = attach_command(session, embedded=bool(self._node.local_dir)) if session.status.tmux_session else None
            await history.emit(session, "session.retained", f"kept for reading: {how or 'kubectl loop logs'}")

    def _blocked(self, session: Session | None, problem: Cause, again: float) -> Report:
        pane = self._pane()
        state = PaneState.ABSENT if not pane else PaneState.LIVE if pane.live else PaneState.DEAD
        return Report(_with_problem(session, problem, state) if session else None, again)

    def _write(self, session: Session, observed: Observed) -> None:
        meta, claim = session.metadata, session.status.claim or 0
        stamp = {"node_name": self._node.name, "generation": meta.generation, "claim": claim}
        self._writer.session(session, observed.model_copy(update=stamp))


def _with_problem(session: Session, problem: Cause, pane: PaneState | None) -> Observed:
    known = session.observed or Observed()
    return Observed(pane=pane, problem=problem, **{name: getattr(known, name) for name in _OUTLASTS_A_PROBLEM})
