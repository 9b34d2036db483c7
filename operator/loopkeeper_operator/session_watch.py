"""kopf watches the WorkItemSessions and feeds their cache.

Its event handlers are never retried and can see stale bodies, so the handler here decides nothing.
"""

import asyncio
import contextlib
from typing import Any

import kopf
import structlog

from loopkeeper_api.labels import GROUP, VERSION
from loopkeeper_api.runtime import kube
from loopkeeper_api.runtime.program import until_one_ends
from loopkeeper_operator.state import OperatorState

log = structlog.get_logger()

_RELIST_EVERY = 1800  # kopf does not report what was deleted while its watch was down


async def watch_sessions(state: OperatorState) -> None:
    """Returns when kopf, which takes over the signal handlers, is told to stop."""
    relisting = asyncio.create_task(_relist_now_and_then(state))
    try:
        while True:
            # kopf resumes from the version that it last saw, which a restored etcd may never reach.
            # So it starts afresh whenever another watch has had to.
            restart = state.messages.reconnected
            restart.clear()
            await _relist(state)
            try:
                # Not kopf.operator(): as it ends, that waits 5 s for every newer task, ours too, and cancels them.
                tasks = await kopf.spawn_tasks(
                    registry=_registry(state), settings=_settings(), standalone=True, namespaces=[state.kube.namespace]
                )
                await until_one_ends(*tasks, restart.wait())
            except Exception as error:  # kopf ends on whatever its own retries do not cure
                log.warning("watch.failed", kind=kube.SESSIONS.kind, error=repr(error))
                await asyncio.sleep(1)
                continue
            if not restart.is_set():
                return
    finally:
        relisting.cancel()


async def _relist(state: OperatorState) -> None:
    while True:
        try:
            await state.sessions.relist()
            return
        except kube.KubeError as error:
            log.warning("watch.failed", kind=kube.SESSIONS.kind, error=str(error))
            await asyncio.sleep(1)


async def _relist_now_and_then(state: OperatorState) -> None:
    while True:
        await asyncio.sleep(_RELIST_EVERY)
        with contextlib.suppress(kube.KubeError):
            await state.sessions.relist()


def _registry(state: OperatorState) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        return kopf.AiohttpSession(server=state.kube.server, aiohttp_session=state.kube.new_http_session())

    @kopf.on.event(GROUP, VERSION, kube.SESSIONS.plural, registry=registry)
    async def changed(event: Any, **_: Any) -> None:
        if event["type"] == "DELETED":
            state.sessions.delete(event["object"])
        else:
            state.sessions.put(event["object"])

    return registry


class _NoDiffBase(kopf.DiffBaseStorage):
    """kopf copies each body to compare it with the last, also when no handler asks for the difference."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        pass


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True  # so that a namespaced Role is enough
    settings.posting.enabled = False
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.watching.server_timeout = kube.WATCH_SERVER_TIMEOUT
    settings.watching.client_timeout = kube.WATCH_CLIENT_TIMEOUT
    settings.networking.request_timeout = kube.REQUEST_TIMEOUT
    settings.networking.error_backoffs = [0.2, 0.5, 1]
    settings.queueing.idle_timeout = 0.5
    settings.process.ultimate_exiting_timeout = None  # it would kill the process after a restart
    return settings
