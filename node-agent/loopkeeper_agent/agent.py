"""Routing everything that happens on a node to the keeper of the work item that it concerns."""

import asyncio

from loopkeeper_agent import metrics, retention, transcript
from loopkeeper_agent.connection import stay_connected
from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.heartbeat import Heartbeat
from loopkeeper_agent.holding import TRANSCRIPT_TOPIC
from loopkeeper_agent.host_client import HostError
from loopkeeper_agent.keeper import Keeper
from loopkeeper_agent.state import AgentState
from loopkeeper_agent.tmux.control import TmuxError
from loopkeeper_api.layout import SessionDir
from loopkeeper_api.lease import Active
from loopkeeper_api.message import Message
from loopkeeper_api.names import directory_name
from loopkeeper_api.runtime.health import serve_health
from loopkeeper_api.runtime.kube import Kube, KubeError
from loopkeeper_api.runtime.program import until_one_ends
from loopkeeper_api.runtime.queue import WorkQueue
from loopkeeper_api.runtime.store import Change
from loopkeeper_api.session import Session


class Agent:
    def __init__(self, kube: Kube) -> None:
        expected = (HostError, TmuxError, KubeError)
        # Many workers, because stopping a harness keeps one for up to five seconds.
        self._queue = WorkQueue("items", self._reconcile, workers=100, expected=expected)
        self._trims = WorkQueue("transcripts", self._trim, workers=2, expected=expected)
        self._state = state = AgentState(kube, self._queue.add, self._directory_changed, self._joined)
        self._keepers: dict[str, Keeper] = {}
        self._heartbeat = Heartbeat(state, self._active)
        state.sessions.listeners.append(self._session_changed)
        state.messages.listeners.append(self._message_changed)
        state.config.listeners.append(self._config_changed)
        metrics.CONNECTED.set_function(lambda: state.connected)
        metrics.PANES.set_function(lambda: len(state.tmux.panes))

    async def run(self) -> None:
        state = self._state
        await until_one_ends(
            serve_health(lambda: state.connected and self._heartbeat.ready),
            state.config.follow(),
            state.sessions.follow(),
            state.messages.follow(),
            state.events.run(),
            self._work(),
        )

    async def _work(self) -> None:
        state = self._state
        for known in (state.config.loaded, state.sessions.synced, state.messages.synced):
            await known.wait()
        await asyncio.gather(
            stay_connected(state, self._wake_all),
            self._queue.run(),
            self._trims.run(),
            self._heartbeat.run(),
            state.reporter.run(),
            retention.scan(state),
        )

    def _keeper(self, item: str) -> Keeper:
        if item not in self._keepers:
            self._keepers[item] = Keeper(self._state, item)
        return self._keepers[item]

    async def _reconcile(self, item: str) -> float | None:
        keeper = self._keeper(item)
        before = keeper.active
        again = await keeper.reconcile()
        if keeper.active != before or again is None:
            self._heartbeat.changed.set()
        if again is None and not keeper.deleted:
            del self._keepers[item]
        return again

    async def _trim(self, item: str) -> None:
        place = Place(self._state.host, SessionDir(self._state.sessions_dir / item))
        await transcript.trim(place, self._state.config.current.retention.max_transcript_size)

    def _active(self) -> dict[str, Active]:
        """Dead panes come last, since a Lease may have no room for all."""
        panes = self._state.tmux.panes
        dead = {item for item, pane in panes.items() if not pane.live}
        items = sorted((self._keepers.keys() | panes.keys()) - dead) + sorted(dead)
        return {item: active for item in items if (active := self._keeper(item).active)}

    def _wake_all(self) -> None:
        self._heartbeat.changed.set()
        for item in self._keepers.keys() | self._state.tmux.panes.keys():
            self._queue.add(item)

    def _config_changed(self) -> None:
        self._state.tmux.reshaped.set()
        self._wake_all()

    def _session_changed(self, change: Change, session: Session, old: Session | None) -> None:
        item = directory_name(session.item)
        if change is Change.DELETED:
            self._keeper(item).deleted[session.name] = session
        if change is not Change.PUT:
            self._state.reporter.forget(session.name)
        self._queue.add(item)

    def _message_changed(self, change: Change, message: Message, old: Message | None) -> None:
        if session := self._state.sessions.get(message.spec.session):
            self._queue.add(directory_name(session.item))

    def _directory_changed(self, topic: str) -> None:
        if topic.startswith(TRANSCRIPT_TOPIC):
            self._trims.add(topic.removeprefix(TRANSCRIPT_TOPIC))
        else:
            self._queue.add(topic)

    def _joined(self, item: str) -> None:
        self._keeper(item).joined = True
        self._queue.add(item)
