"""The agent's parts, wired up. What happens on the node goes to the reconciler of the work item that it concerns."""

import asyncio
import contextlib
from functools import partial
from pathlib import Path

from loopkeeper_agent import metrics
from loopkeeper_agent.host.client import HostClient, HostError
from loopkeeper_agent.node.connection import Connection
from loopkeeper_agent.node.identity import Node
from loopkeeper_agent.node.lease import LeaseWriter
from loopkeeper_agent.node.slots import Slots
from loopkeeper_agent.node.status_writer import StatusWriter
from loopkeeper_agent.runners.process import STARTED
from loopkeeper_agent.sandbox.backend import Backend
from loopkeeper_agent.sandbox.bubblewrap.backend import Bubblewrap
from loopkeeper_agent.sandbox.installer import Installer
from loopkeeper_agent.sandbox.pods import Pods
from loopkeeper_agent.sandbox.sandbox import NodeSandboxes
from loopkeeper_agent.session import retention
from loopkeeper_agent.session.directory import Directory, Wiring, place_of
from loopkeeper_agent.session.reconciler import SessionReconciler
from loopkeeper_agent.session.watches import TRANSCRIPT_TOPIC
from loopkeeper_agent.tmux.client import Tmux
from loopkeeper_agent.tmux.control import TmuxError
from loopkeeper_agent.workspace import transcript
from loopkeeper_api import labels, layout
from loopkeeper_api.lease import holdings
from loopkeeper_api.message import Message
from loopkeeper_api.names import directory_name
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.health import serve_health
from loopkeeper_api.runtime.kube import MESSAGES, SESSIONS, Kube, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.program import until_one_ends
from loopkeeper_api.runtime.queue import WorkQueue
from loopkeeper_api.runtime.settings import required
from loopkeeper_api.runtime.store import Change, Store
from loopkeeper_api.session import Session


class Agent:
    """An item, in the agent, is known by the name of its directory."""

    def __init__(self, kube: Kube, node: Node, clock: Clock) -> None:
        expected, run_dir = (HostError, TmuxError, KubeError), Path(required("RUN_DIR"))
        here = f"status.nodeName={node.name}"
        unfinished = f"{here},status.phase!=Delivered,status.phase!=Failed"
        self._node, self._clock = node, clock
        # Many workers, because stopping a harness keeps one for up to five seconds.
        self._queue = WorkQueue("items", self._reconcile, workers=100, expected=expected)
        self._trims = WorkQueue("transcripts", self._trim, workers=2, expected=expected)
        self._config = config = LiveConfig(kube)
        self._recorder = Recorder(kube, "loopkeeper-agent")
        self._sessions = Store(kube, SESSIONS, Session, lambda s: [directory_name(s.item)], fieldSelector=here)
        self._messages = Store(kube, MESSAGES, Message, lambda m: [m.spec.session], fieldSelector=unfinished)
        self._writer = StatusWriter(self._sessions, self._messages, node.name, clock)
        self._slots = Slots(lambda: config.current.max_sessions_per_node, self._queue.add)
        self._host = HostClient(run_dir, self._directory_changed)
        self._tmux = Tmux(run_dir, self._queue.add, self._joined)
        self._connection = Connection(self._host, self._tmux, config, clock)
        self._lease = LeaseWriter(kube, node, config, clock)
        self._sandboxes = self._backend(run_dir)
        self._wiring = Wiring(
            node=node,
            host=self._host,
            tmux=self._tmux,
            config=config,
            slots=self._slots,
            sandboxes=NodeSandboxes(node.name, self._sandboxes, Installer(self._host, node.name)),
            reports=self._writer,
            recorder=self._recorder,
            messages=self._messages.find,
            wake=self._queue.add,
            clock=clock,
        )
        self._reconcilers: dict[str, SessionReconciler] = {}
        self._stored: list[str] = []  # as last listed
        self._sessions.listeners.append(self._session_changed)
        self._messages.listeners.append(self._message_changed)
        config.listeners.append(self._config_changed)
        metrics.CONNECTED.set_function(lambda: self._connection.up)
        metrics.PANES.set_function(lambda: len(self._tmux.panes))

    def _backend(self, run_dir: Path) -> Backend:
        if not self._node.local_dir:
            return Pods(self._host, run_dir, self._lease.changed.set, self._queue.add)
        local = Path(self._node.local_dir)
        private = [local, run_dir, Path(required("CONFIG_FILE"))]
        return Bubblewrap(self._host, [str(local / "libexec/bwrap"), "bwrap"], private)

    async def run(self) -> None:
        await until_one_ends(
            serve_health(lambda: self._connection.up and self._lease.ready),
            self._config.follow(),
            self._sessions.follow(),
            self._messages.follow(),
            self._recorder.run(),
            self._work(),
        )

    async def _work(self) -> None:
        for known in (self._config.loaded, self._sessions.synced, self._messages.synced):
            await known.wait()
        await asyncio.gather(
            self._connection.run(self._take_stock, self._wake_all),
            self._queue.run(),
            self._trims.run(),
            self._lease.run(self._connection, self._holdings),
            self._writer.run(),
            retention.scan(self._config, self._wake_unclaimed, self._clock),
            retention.limit_caches(self._host, self._node.name, self._config),
        )

    def _reconciler(self, item: str) -> SessionReconciler:
        if item not in self._reconcilers:
            self._reconcilers[item] = SessionReconciler(
                item,
                node=self._node,
                sessions=self._sessions,
                writer=self._writer,
                connection=self._connection,
                config=self._config,
                pane=lambda: self._tmux.panes.get(item),
                open_directory=partial(Directory, self._wiring, item),
                clock=self._clock,
            )
        return self._reconcilers[item]

    async def _reconcile(self, item: str) -> float | None:
        reconciler = self._reconciler(item)
        before = reconciler.active
        again = await reconciler.reconcile()
        if reconciler.active != before or again is None:
            self._lease.changed.set()
        if again is None and not reconciler.deleted:
            del self._reconcilers[item]
            self._slots.release(item)
        return again

    async def _trim(self, item: str) -> None:
        await transcript.trim(place_of(self._host, item), self._config.current.retention.max_transcript_size)

    async def _take_stock(self) -> None:
        """Find what went on without us."""
        for item, pane in self._tmux.panes.items():
            if pane.live:
                self._slots.keep(item)
        sessions, marks = self._host.data_dir / layout.SESSIONS, await self._host.marks()
        # A headless run, and what outlived the tmux server, have no pane by which to find them.
        found = {run.parent.parent.name for run in await self._host.glob(sessions, f"*/runs/*{STARTED}")}
        places = {item: place_of(self._host, item) for item in await self._host.names(sessions)}
        found |= {item for item, place in places.items() if place.mark in marks or place.sandbox_mark in marks}
        for item in {*found, *self._tmux.panes, *await self._sandboxes.ordered()}:
            self._queue.add(item)
            self._trims.add(item)

    async def _holdings(self) -> dict[str, str]:
        """Dead panes come last, since a Lease may have no room for all."""
        pods = {}
        with contextlib.suppress(HostError):  # the Lease then keeps what it has
            self._stored = await self._host.names(self._host.data_dir / layout.SESSIONS)
            pods = {labels.PODS: " ".join(await self._sandboxes.ordered())}
        panes = self._tmux.panes
        dead = {item for item, pane in panes.items() if not pane.live}
        items = sorted((self._reconcilers.keys() | panes.keys()) - dead) + sorted(dead)
        held = {item: active for item in items if (active := self._reconciler(item).active)}
        return holdings(held, self._stored) | pods

    async def _wake_unclaimed(self) -> None:
        for item in await self._host.names(self._host.data_dir / layout.SESSIONS):
            if not self._sessions.find(item):
                self._queue.add(item)

    def _wake_all(self) -> None:
        self._lease.changed.set()
        for item in self._reconcilers.keys() | self._tmux.panes.keys():
            self._queue.add(item)

    def _config_changed(self) -> None:
        self._tmux.reshaped.set()
        self._wake_all()

    def _session_changed(self, change: Change, session: Session, old: Session | None) -> None:
        item = directory_name(session.item)
        if change is Change.DELETED:
            self._reconciler(item).deleted[session.name] = session
        if change is not Change.PUT:
            self._writer.forget(session.name)
        self._queue.add(item)

    def _message_changed(self, change: Change, message: Message, old: Message | None) -> None:
        was_over = old and old.finished and message.finished
        if not was_over and (session := self._sessions.get(message.spec.session)):
            self._queue.add(directory_name(session.item))

    def _directory_changed(self, topic: str) -> None:
        if topic.startswith(TRANSCRIPT_TOPIC):
            self._trims.add(topic.removeprefix(TRANSCRIPT_TOPIC))
        else:
            self._queue.add(topic)

    def _joined(self, item: str) -> None:
        self._reconciler(item).joined = True
        self._queue.add(item)
