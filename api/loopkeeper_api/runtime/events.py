"""Events: one structured log line, and one Kubernetes Event. Neither ever holds a message's text."""

import asyncio
import contextlib
import secrets

import structlog

from loopkeeper_api.meta import Json, now
from loopkeeper_api.runtime.kube import EVENTS, SESSIONS, Kube, KubeError
from loopkeeper_api.session import Session

log = structlog.get_logger()

_BACKLOG = 2000
# An Event is for people, so it waits for a lull in the work that it reports: this many times, for this long.
_WAITS, _LULL = 20, 0.15


class Recorder:
    def __init__(self, kube: Kube, component: str) -> None:
        self._kube, self._component = kube, component
        self._backlog: asyncio.Queue[Json] = asyncio.Queue(_BACKLOG)

    def emit(self, session: Session, event: str, message: str, *, warning: bool = False) -> None:
        """Never waits and never fails: if the API server cannot keep up, only the log line remains."""
        write = log.warning if warning else log.info
        write(
            event,
            work_item=str(session.item),
            tmux_target=session.status.tmux_session,
            resource=session.name,
            message=message,
        )
        time = now().isoformat()
        body = {
            "metadata": {"name": f"{session.name[:200].rstrip('.-')}.{secrets.token_hex(8)}"},
            "involvedObject": {
                "apiVersion": SESSIONS.api_version,
                "kind": SESSIONS.kind,
                "namespace": session.metadata.namespace,
                "name": session.name,
                "uid": session.metadata.uid,
            },
            "reason": event,
            "message": message[:1024],
            "type": "Warning" if warning else "Normal",
            "source": {"component": self._component},
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        }
        with contextlib.suppress(asyncio.QueueFull):
            self._backlog.put_nowait(body)

    async def run(self) -> None:
        while True:
            idle = self._backlog.empty()
            body = await self._backlog.get()
            if idle:
                await self._lull()
            try:
                await self._kube.create(EVENTS, body)
            except KubeError as error:
                log.warning("event.dropped", reason=body["reason"], error=str(error))

    async def _lull(self) -> None:
        for _ in range(_WAITS):
            waiting = self._backlog.qsize()
            await asyncio.sleep(_LULL)
            if self._backlog.qsize() == waiting:
                return
