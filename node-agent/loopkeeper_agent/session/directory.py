"""One work item's directory on this node, and the objects that act on it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from loopkeeper_agent.delivery.ledger import Ledger
from loopkeeper_agent.delivery.queue import MessageQueue, Reports
from loopkeeper_agent.delivery.sender import Sender
from loopkeeper_agent.harness.base import Conversation, Place
from loopkeeper_agent.host.client import HostClient
from loopkeeper_agent.host.lines import LineFile
from loopkeeper_agent.node.identity import Node
from loopkeeper_agent.node.slots import Slots
from loopkeeper_agent.runners.base import Runner
from loopkeeper_agent.runners.process import ProcessRunner
from loopkeeper_agent.runners.tmux import TmuxRunner
from loopkeeper_agent.sandbox.sandbox import NodeSandboxes, SessionSandbox
from loopkeeper_agent.session.adapters import AdapterCache
from loopkeeper_agent.session.bookkeeper import Bookkeeper
from loopkeeper_agent.session.driver import Driver
from loopkeeper_agent.session.history import History
from loopkeeper_agent.session.interrupts import Interrupter
from loopkeeper_agent.session.launch import Launcher
from loopkeeper_agent.session.record import Record
from loopkeeper_agent.session.recovery import recovered
from loopkeeper_agent.session.reporter import Reporter
from loopkeeper_agent.session.retention import Retention
from loopkeeper_agent.session.sandbox_keeper import SandboxKeeper
from loopkeeper_agent.session.starter import Starter
from loopkeeper_agent.session.steps import Steps
from loopkeeper_agent.session.store import SessionStore
from loopkeeper_agent.session.timers import Timers
from loopkeeper_agent.session.turn_tracker import TurnTracker
from loopkeeper_agent.session.watches import Watches
from loopkeeper_agent.session.work_meter import WorkMeter
from loopkeeper_agent.tmux.client import Tmux
from loopkeeper_agent.workspace.preparation import Workspace
from loopkeeper_api import session as api
from loopkeeper_api.layout import SESSIONS, SessionDir
from loopkeeper_api.message import Message
from loopkeeper_api.profiles import settings_for
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.session import Session


def place_of(host: HostClient, item: str) -> Place:
    return Place(host, SessionDir(host.data_dir / SESSIONS / item))


@dataclass(frozen=True, kw_only=True)
class Wiring:
    """What `Directory` builds a session's parts from. No part is handed this."""

    node: Node
    host: HostClient
    tmux: Tmux
    config: LiveConfig
    slots: Slots
    sandboxes: NodeSandboxes
    reports: Reports
    recorder: Recorder
    messages: Callable[[str], list[Message]]  # by the session's name
    wake: Callable[[str], None]
    clock: Clock


class Directory:
    def __init__(self, wiring: Wiring, item: str) -> None:
        self.place = place = place_of(wiring.host, item)
        self.store, self.sandbox = SessionStore(place), SessionSandbox(place, wiring.sandboxes, wiring.config)
        self.history = History(place, wiring.recorder, wiring.clock)
        self.retention = Retention(place, self.history, wiring.clock)
        self._wiring, self._item, wake = wiring, item, partial(wiring.wake, item)
        self._ledger = Ledger(LineFile(place.host, place.dir.ledger, sync=True))
        self._workspace = Workspace(place, wiring.config, wiring.node.name, wake, wiring.clock)
        self._adapters, self._watches = AdapterCache(place, wake), Watches(place)
        self._meter = WorkMeter(place, wake, wiring.clock)

    @property
    def tmux_server(self) -> str:
        return self._wiring.tmux.server

    async def load(self) -> None:
        """Raises CannotStart."""
        names = await self.place.host.names(self.place.dir.root)
        await self.sandbox.load(names)
        await self.store.load(names)
        if self.store.used:
            await self._ledger.load()

    async def recover(self, session: Session) -> Record:
        """In place of a record that is lost."""
        runner = self._runner(session)
        await runner.look(None)
        number = await runner.find_latest_run()
        run = await runner.look(number) if number else None
        adapter = await self._adapters.get(settings_for(self._wiring.config.current, session).harness)
        recalled = await adapter.recall(Conversation()) if adapter else Conversation()
        return recovered(session, self._ledger.entries, recalled, run, runner.server)

    async def stop_background_work(self) -> None:
        self._meter.cancel()
        await self._workspace.cancel()
        await self._adapters.close()

    async def clear(self) -> None:
        """End its processes and its tmux session, with all output in the transcript."""
        await self.stop_background_work()
        await self._runner(None).clear(self.store.record.unended)
        await self.sandbox.close()
        await self._watches.stop()
        self._wiring.slots.release(self._item)

    def driver(self, session: Session) -> Driver:
        wiring, place, store, history, clock = self._wiring, self.place, self.store, self.history, self._wiring.clock
        runner, launcher, timers = (
            self._runner(session),
            Launcher(place, self._workspace, self.sandbox, history),
            Timers(),
        )
        queue = MessageQueue(self._ledger, wiring.reports, history, clock)
        sender = Sender(queue, runner, clock)
        tracker = TurnTracker(store, queue, self._workspace.credentials(session), clock)
        books = Bookkeeper(store, queue, sender, tracker, wiring.messages, clock)
        return Driver(
            item=self._item,
            runner=runner,
            store=store,
            adapters=self._adapters,
            watches=self._watches,
            books=books,
            tracker=tracker,
            timers=timers,
            sender=sender,
            launcher=launcher,
            starter=Starter(launcher, runner, store, queue, wiring.slots, history, clock),
            interrupter=Interrupter(place, runner, store, tracker, clock),
            steps=Steps(runner, store, books, tracker, history, clock),
            reporter=Reporter(queue, sender, tracker, timers, self._meter, clock),
            sandbox=self.sandbox,
            keeper=SandboxKeeper(place, self.sandbox, runner, store, self._meter, history),
            history=history,
            slots=wiring.slots,
            clock=clock,
        )

    async def cancel_checkout(self) -> None:
        await self._workspace.cancel()

    def _runner(self, session: Session | None) -> Runner:
        """With no session to say which, the tmux runner: it ends headless runs too."""
        wiring = self._wiring
        if session and session.status.runner is api.Runner.PROCESS:
            return ProcessRunner(self.place, wiring.config, wiring.clock)
        return TmuxRunner(self.place, wiring.config, wiring.tmux, wiring.clock)
