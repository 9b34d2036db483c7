"""Which of several operators works, decided through a Lease.

The leader sets a kernel timer at each renewal, and the timer's signal ends the process before a standby may take over.
A process that was frozen gets the signal before it runs another instruction, so it cannot finish a post that it had
begun. The Lease is renewed from a thread, since the main loop may be busy for seconds with a large list.
"""

import asyncio
import concurrent.futures
import contextlib
import signal
import threading
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime

import structlog

from loopkeeper_api.meta import Json
from loopkeeper_api.runtime.kube import LEASES, Kube, KubeError
from loopkeeper_api.runtime.settings import required, setting

log = structlog.get_logger()

LEASE = "operator.loopkeeper.dev"  # an agent's is loopkeeper-NODE, whatever the node is called

# As parts of the Lease's duration.
_RENEW_EVERY, _LOOK_EVERY, _ENDS_AFTER = 0.2, 0.1, 0.8


class Candidate:
    """Goes by how long it has seen the Lease unchanged, so the operators' clocks need not agree."""

    def __init__(self, identity: str, seconds: int) -> None:
        self.identity, self.seconds = identity, seconds
        self._version: str | None = None
        self._since = 0.0

    def may_hold(self, lease: Json | None, asked: float, answered: float) -> bool:
        """`lease` was read between those two times. One that is missing may have been deleted under a leader."""
        version, spec = (lease["metadata"]["resourceVersion"], lease.get("spec", {})) if lease else ("", {})
        if version != self._version:
            self._version, self._since = version, answered
        if lease and spec.get("holderIdentity") in (None, "", self.identity):  # a pod runs one operator at a time
            return True
        return bool(asked - self._since >= spec.get("leaseDurationSeconds", self.seconds))


@contextlib.asynccontextmanager
async def leading() -> AsyncIterator[bool]:
    """Waits until this operator may work, and gives whether another may have worked since this one started."""
    if not (seconds := setting("LEASE_SECONDS")):
        yield False
        return
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    election = _Election(Candidate(required("POD_NAME"), int(seconds)))
    thread = threading.Thread(target=lambda: asyncio.run(election.run()), daemon=True)
    thread.start()
    try:
        await asyncio.shield(asyncio.wrap_future(election.won))
        yield True
    finally:
        election.over.set()
        await asyncio.to_thread(thread.join, int(seconds))


class _Election:
    def __init__(self, candidate: Candidate) -> None:
        self.won: concurrent.futures.Future[None] = concurrent.futures.Future()
        self.over = threading.Event()
        self._candidate = candidate

    async def run(self) -> None:
        seconds = self._candidate.seconds
        try:
            async with Kube.connect(connections=1) as kube:
                while not self.over.is_set():
                    try:
                        async with asyncio.timeout(seconds * (_ENDS_AFTER - _RENEW_EVERY) / 2):
                            await self._hold(kube)
                    except (KubeError, TimeoutError) as error:
                        log.warning("lease.failed", leading=self.won.done(), error=str(error) or "timed out")
                    self.over.wait(seconds * (_RENEW_EVERY if self.won.done() else _LOOK_EVERY))
                await self._release(kube)
        except Exception as error:
            if self.won.done():
                raise  # and the timer ends the process
            self.won.set_exception(error)

    async def _hold(self, kube: Kube) -> None:
        me, asked = self._candidate, time.monotonic()
        lease = await kube.get(LEASES, LEASE)
        if not me.may_hold(lease, asked, time.monotonic()) and not (self.won.done() and not lease):
            if self.won.done():
                log.error("lease.lost", message="another operator leads, so this one ends")
                signal.raise_signal(signal.SIGALRM)
            return
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        spec = {"holderIdentity": me.identity, "leaseDurationSeconds": me.seconds, "renewTime": now}
        if lease:
            await _change(kube, lease, spec)
        else:
            await kube.create(LEASES, {"metadata": {"name": LEASE}, "spec": spec})
        if (left := asked + me.seconds * _ENDS_AFTER - time.monotonic()) > 0:
            signal.setitimer(signal.ITIMER_REAL, left)
            if not self.won.done():
                log.info("lease.acquired", identity=me.identity)
                self.won.set_result(None)

    async def _release(self, kube: Kube) -> None:
        """The work has stopped, so a standby need not wait."""
        with contextlib.suppress(KubeError):
            lease = await kube.get(LEASES, LEASE)
            if lease and lease["spec"].get("holderIdentity") == self._candidate.identity:
                await _change(kube, lease, {"holderIdentity": None})


async def _change(kube: Kube, lease: Json, spec: Json) -> None:
    """Unless it has changed since it was read."""
    await kube.patch(
        LEASES, LEASE, {"metadata": {"resourceVersion": lease["metadata"]["resourceVersion"]}, "spec": spec}
    )
