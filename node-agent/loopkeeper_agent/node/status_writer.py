"""Writing what the agent sees into `status.observed`: only on change, and without holding up a reconcile."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from loopkeeper_api.message import Message, Progress
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_api.runtime.queue import WorkQueue
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Observed, Session

_ROUTINE = {"activity", "idleSince", "usage", "work"}
_ROUTINE_EVERY = 2.0  # seconds between writes that change nothing else


@dataclass(frozen=True)
class MessageReport:
    progress: Progress
    is_about: Callable[[Message], bool]  # another message may have taken its name
    written: Callable[[], None] = lambda: None  # also called when there is no such message any more


class StatusWriter:
    """Every write holds only while the resource is placed on this node."""

    def __init__(self, sessions: Store[Session], messages: Store[Message], node: str, clock: Clock) -> None:
        self._sessions, self._messages, self._node, self._clock = sessions, messages, node, clock
        self._observed: dict[str, tuple[str, Observed]] = {}  # by name: the uid, and what to write
        self._written: dict[str, float] = {}
        self._reports: dict[str, MessageReport] = {}
        self._session_queue = WorkQueue("session reports", self._write_session, workers=4, expected=(KubeError,))
        self._message_queue = WorkQueue("message reports", self._write_message, workers=4, expected=(KubeError,))

    async def run(self) -> None:
        await asyncio.gather(self._session_queue.run(), self._message_queue.run())

    def session(self, session: Session, observed: Observed) -> None:
        self._observed[session.name] = session.metadata.uid, observed
        self._session_queue.add(session.name)

    def message(self, name: str, report: MessageReport) -> None:
        self._reports[name] = report
        self._message_queue.add(name)

    def forget(self, name: str) -> None:
        self._observed.pop(name, None)
        self._written.pop(name, None)

    async def _write_session(self, name: str) -> float | None:
        session, (uid, new) = self._sessions.get(name), self._observed.get(name, ("", None))
        if not session or not new or session.metadata.uid != uid or new == (old := session.status.observed):
            return None
        wait = self._written.get(name, 0) + _ROUTINE_EVERY - self._clock.monotonic()
        if wait > 0 and old and old.activity and new.changes_from(old).keys() <= _ROUTINE:
            return wait
        self._written[name] = self._clock.monotonic()
        await self._sessions.set_status(session, {"observed": new.wire()}, node=self._node)
        return None

    async def _write_message(self, name: str) -> None:
        if not (report := self._reports.get(name)):
            return
        # Finished messages are not in the cache, and a reply or a doubt amends one.
        message = self._messages.get(name) or await self._messages.read(name)
        ours = message and message.status.node_name == self._node and report.is_about(message)
        if message and ours and message.status.observed != report.progress:
            await self._messages.set_status(message, {"observed": report.progress.wire()}, node=self._node)
        if self._reports[name] is report:
            del self._reports[name]
            report.written()
