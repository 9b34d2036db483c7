"""kopf watches the WorkItemSessions and feeds their cache.

Its event handlers are never retried and can see stale bodies, so the handler here decides nothing.
"""

import asyncio
from typing import Any

import aiohttp
import kopf
import structlog

from loopkeeper_api.labels import GROUP, VERSION
from loopkeeper_api.runtime import kube
from loopkeeper_api.runtime.program import until_one_ends
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Session

log = structlog.get_logger()

_MATCHES_NONE = "metadata.name=-"


async def watch_sessions(client: kube.Kube, sessions: Store[Session], restart: asyncio.Event) -> None:
    """Returns when kopf, which takes over the signal handlers, is told to stop.

    kopf resumes from the version that it last saw, which a restored etcd may never reach.
    So it starts afresh at `restart`, which says that another watch has had to.
    """
    listed = asyncio.Event()
    relisting = asyncio.create_task(_relist_after_kopf(sessions, listed))
    try:
        while True:
            restart.clear()
            version = await sessions.refresh()
            try:
                # Not kopf.operator(): as it ends, that waits 5 s for every newer task, ours too, and cancels them.
                tasks = await kopf.spawn_tasks(
                    registry=_registry(client, sessions, version, listed),
                    settings=_settings(),
                    standalone=True,
                    namespaces=[client.namespace],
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


async def _relist_after_kopf(sessions: Store[Session], listed: asyncio.Event) -> None:
    """kopf lists again after a 410. Our own list brings all that happened before its watch begins."""
    while True:
        await listed.wait()
        listed.clear()
        await sessions.refresh()


def _registry(
    client: kube.Kube, sessions: Store[Session], version: str, listed: asyncio.Event
) -> kopf.OperatorRegistry:
    """Its first watch begins at `version`, where our own list ended."""
    registry = kopf.OperatorRegistry()
    first = True

    async def notice_list(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """kopf would hold the whole list, and make an event of each entry. It needs only the list's version."""
        nonlocal first
        if request.url.name != kube.SESSIONS.plural or "watch" in request.url.query:
            return await send(request)
        request.url = request.url.update_query(fieldSelector=_MATCHES_NONE)
        if first:
            first = False
            request.url = request.url.update_query(resourceVersion=version, resourceVersionMatch="Exact")
            return await send(request)
        reply = await send(request)
        listed.set()
        return reply

    @kopf.on.login(registry=registry)
    async def login(**_: Any) -> kopf.AiohttpSession:
        return kopf.AiohttpSession(server=client.server, aiohttp_session=client.new_http_session(notice_list))

    @kopf.on.event(GROUP, VERSION, kube.SESSIONS.plural, registry=registry)
    async def changed(event: Any, **_: Any) -> None:
        if event["type"] == "DELETED":
            sessions.delete(event["object"])
        else:
            sessions.put(event["object"])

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
