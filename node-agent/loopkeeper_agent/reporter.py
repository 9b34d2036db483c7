"""Writing what the agent sees into `status.observed`: only on change, and never in a reconcile's way."""

import asyncio
import time

from loopkeeper_agent.ledger import letter_id, message_key
from loopkeeper_api.message import Message, Progress
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_api.runtime.queue import WorkQueue
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Observed, Session

_ACTIVITY_EVERY = 2.0  # seconds between writes that change nothing else


class Reporter:
    def __init__(self, sessions: Store[Session], messages: Store[Message]) -> None:
        self._sessions, self._messages = sessions, messages
        self._observed: dict[str, tuple[str, Observed]] = {}  # by name: the uid, and what to write
        self._written: dict[str, float] = {}
        self._progress: dict[str, tuple[str, Progress]] = {}  # by name: the id in the ledger, and what to write
        self._session_queue = WorkQueue("session reports", self._write_session, workers=4, expected=(KubeError,))
        self._message_queue = WorkQueue("message reports", self._write_message, workers=4, expected=(KubeError,))

    async def run(self) -> None:
        await asyncio.gather(self._session_queue.run(), self._message_queue.run())

    def session(self, session: Session, observed: Observed) -> None:
        self._observed[session.name] = session.metadata.uid, observed
        self._session_queue.add(session.name)

    def message(self, name: str, id: str, progress: Progress) -> None:
        self._progress[name] = id, progress
        self._message_queue.add(name)

    def forget(self, name: str) -> None:
        self._observed.pop(name, None)
        self._written.pop(name, None)

    async def _write_session(self, name: str) -> float | None:
        session, (uid, new) = self._sessions.get(name), self._observed.get(name, ("", None))
        if not session or not new or session.metadata.uid != uid or new == (old := session.status.observed):
            return None
        wait = self._written.get(name, 0) + _ACTIVITY_EVERY - time.monotonic()
        if wait > 0 and old and old.activity and new.changes_from(old).keys() == {"activity"}:
            return wait
        self._written[name] = time.monotonic()
        await self._sessions.set_status(session, {"observed": new.wire()})
        return None

    async def _write_message(self, name: str) -> None:
        if not (wanted := self._progress.get(name)):
            return
        id, progress = wanted
        # Finished messages are not in the cache, and a death just after the paste amends one.
        message = self._messages.get(name) or await self._messages.read(name)
        if message and message.status.observed != progress and letter_id(message_key(name), message.spec.text) == id:
            await self._messages.set_status(message, {"observed": progress.wire()})
        if self._progress[name] is wanted:
            del self._progress[name]
