"""The one client of the Kubernetes API. It speaks JSON; callers parse what they need."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import aiohttp
from kubernetes.aio import config as kubeconfig
from kubernetes.aio.client import Configuration
from pydantic_core import from_json

from loopkeeper_api.labels import API_VERSION
from loopkeeper_api.meta import Json, Resource
from loopkeeper_api.runtime.settings import required

# Without both, a watch whose connection froze would wait for ever.
WATCH_SERVER_TIMEOUT = 20
WATCH_CLIENT_TIMEOUT = 25
REQUEST_TIMEOUT = 10
_LONGEST_LIST = 70  # the server gives up after 60 s
_PAGE = 500
_TIME_TO_SEND = 0.001  # for the next page's request to leave, so that the server works while this page is parsed


@dataclass(frozen=True)
class Kind:
    api_version: str
    kind: str
    namespaced: bool = True

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"


SESSIONS = Kind(API_VERSION, "WorkItemSession")
MESSAGES = Kind(API_VERSION, "SessionMessage")
LEASES = Kind("coordination.k8s.io/v1", "Lease")
CONFIG_MAPS = Kind("v1", "ConfigMap")
EVENTS = Kind("v1", "Event")
PODS = Kind("v1", "Pod")
NODES = Kind("v1", "Node", namespaced=False)


class KubeError(Exception):
    """A refused request, or with status 0 one that got no answer and may or may not have happened."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Kubernetes API: {message}")
        self.status = status


class Kube:
    def __init__(self, configuration: Any, namespace: str, connections: int) -> None:
        self.namespace = namespace
        self.server: str = configuration.host
        self._configuration = configuration
        self._connections = connections
        self._list_patience: dict[Kind, float] = {}
        self._tls = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
        if configuration.cert_file:
            self._tls.load_cert_chain(configuration.cert_file, configuration.key_file)
        self._http = self.new_http_session()

    @staticmethod
    @asynccontextmanager
    async def connect(connections: int = 20) -> AsyncIterator["Kube"]:
        """As KUBECONFIG says, or else as the pod's service account; in LOOPKEEPER_NAMESPACE."""
        configuration = Configuration()
        if file := os.environ.get("KUBECONFIG"):
            await kubeconfig.load_kube_config(file, client_configuration=configuration)
        else:
            kubeconfig.load_incluster_config(client_configuration=configuration)
        kube = Kube(configuration, required("NAMESPACE"), connections)
        async with kube._http:
            yield kube

    def new_http_session(self, *more: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        """A connection pool that signs each request with the token of the moment."""

        async def sign(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
            for auth in (await self._configuration.auth_settings()).values():
                request.headers[auth["key"]] = auth["value"]
            return await send(request)

        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls, limit=self._connections),
            headers={"User-Agent": "loopkeeper"},
            timeout=aiohttp.ClientTimeout(sock_connect=REQUEST_TIMEOUT, sock_read=REQUEST_TIMEOUT),
            middlewares=[sign, *more],
        )

    async def get(self, kind: Kind, name: str) -> Json | None:
        try:
            return await self._request("GET", self._url(kind, name))
        except KubeError as error:
            if error.status == 404:
                return None
            raise

    async def create(self, kind: Kind, body: Json) -> Json:
        """Raises KubeError with status 409 if the name is taken."""
        typed = {"apiVersion": kind.api_version, "kind": kind.kind} | body
        return await self._request("POST", self._url(kind), json=typed)

    async def patch(self, kind: Kind, name: str, merge: Json) -> Json:
        """A merge patch. With metadata.resourceVersion in it, status 409 means that it came too late."""
        headers = {"Content-Type": "application/merge-patch+json"}
        return await self._request("PATCH", self._url(kind, name), json=merge, headers=headers)

    async def set_status(
        self,
        kind: Kind,
        resource: Resource,
        fields: Mapping[str, object],
        *,
        unchanged: bool = False,
        node: str | None = None,
    ) -> Json:
        """Replace these fields of the status, or remove those that are None, on this very object.

        With `unchanged`, status 409 means that somebody else has written it since it was read.
        With `node`, status 422 means that it is placed on another.
        """
        meta = resource.metadata
        steps = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": meta.resource_version}
            if unchanged
            else {"op": "test", "path": "/metadata/uid", "value": meta.uid},
            *([{"op": "test", "path": "/status/nodeName", "value": node}] if node else []),
            *({"op": "add", "path": f"/status/{key}", "value": value} for key, value in fields.items()),
        ]
        headers = {"Content-Type": "application/json-patch+json"}
        return await self._request("PATCH", self._url(kind, resource.name, "status"), json=steps, headers=headers)

    async def delete(self, kind: Kind, resource: Resource, *, at_once: bool = False) -> None:
        """Delete it unless it has changed since it was read. One that is already gone is fine."""
        unchanged = {"uid": resource.metadata.uid, "resourceVersion": resource.metadata.resource_version}
        options = {"preconditions": unchanged, **({"gracePeriodSeconds": 0} if at_once else {})}
        try:
            await self._request("DELETE", self._url(kind, resource.name), json=options)
        except KubeError as error:
            if error.status != 404:
                raise

    async def pages(self, kind: Kind, **selectors: str) -> AsyncIterator[Json]:
        """One consistent list, a page at a time. Selectors: fieldSelector, labelSelector.

        The server prepares the next page while the caller works through this one.
        """
        patience = self._list_patience.pop(kind, REQUEST_TIMEOUT)
        timeout = aiohttp.ClientTimeout(sock_connect=REQUEST_TIMEOUT, sock_read=patience)

        async def fetch(**position: str) -> Json:
            query = {"limit": str(_PAGE), **selectors, **position}
            try:
                return await self._request("GET", self._url(kind), params=query, timeout=timeout)
            except KubeError as error:
                # To fill one page of a selection, the server may have to read every object from etcd.
                if isinstance(error.__cause__, TimeoutError):
                    self._list_patience[kind] = min(patience * 2, _LONGEST_LIST)
                raise

        page = await fetch()
        while more := page["metadata"].get("continue"):
            following = asyncio.create_task(fetch(**{"continue": more}))
            try:
                await asyncio.wait([following], timeout=_TIME_TO_SEND)
                yield page
                page = await following
            finally:
                following.cancel()
        yield page

    async def count(self, kind: Kind) -> int:
        """How many exist now. The server sends one of them at most."""
        page = await self._request("GET", self._url(kind), params={"limit": "1"})
        return len(page["items"]) + int(page["metadata"].get("remainingItemCount", 0))

    async def watch(self, kind: Kind, version: str, **selectors: str) -> AsyncIterator[tuple[str, Json]]:
        """Changes after `version`, in commit order, until the server ends the stream."""
        query = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(WATCH_SERVER_TIMEOUT),
            **selectors,
        }
        timeout = aiohttp.ClientTimeout(sock_connect=REQUEST_TIMEOUT, sock_read=WATCH_CLIENT_TIMEOUT)
        # A line is one object, which can be megabytes long.
        async with self._open("GET", self._url(kind), params=query, timeout=timeout, read_bufsize=2**22) as reply:
            async for line in reply.content:
                if not line.endswith(b"\n"):
                    raise KubeError(0, "the watch was cut off")
                change = from_json(line)
                if change["type"] == "ERROR":
                    raise KubeError(change["object"]["code"], change["object"]["message"])
                yield change["type"], change["object"]

    def _url(self, kind: Kind, *more: str) -> str:
        root = "apis" if "/" in kind.api_version else "api"
        scope = ["namespaces", self.namespace] if kind.namespaced else []
        return "/".join([self.server, root, kind.api_version, *scope, kind.plural, *map(_one_segment, more)])

    async def _request(self, method: str, url: str, **options: Any) -> Json:
        async with self._open(method, url, **options) as reply:
            body: Json = from_json(await reply.read())
            return body

    @asynccontextmanager
    async def _open(self, method: str, url: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._http.request(method, url, **options) as reply:
                if reply.status >= 400:
                    is_json = reply.content_type == "application/json"
                    message = (await reply.json()).get("message") if is_json else None
                    raise KubeError(reply.status, message or f"{reply.status} {reply.reason}")
                yield reply
        except (aiohttp.ClientError, TimeoutError) as error:
            raise KubeError(0, str(error) or "timed out") from error


def _one_segment(name: str) -> str:
    """A message can name any text as its session; none of it may steer the request."""
    if name in (".", "..") or "/" in name or "%" in name:
        raise KubeError(404, f"{name!r} is not a resource name")
    return quote(name, safe="")
