"""Git LFS. The forge's links come with tokens, on some forges the real one, so the sandbox gets other links."""

import json
import secrets
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from cachetools import TTLCache
from yarl import URL

from loopkeeper_agent.gateway.access import name_in_sandbox
from loopkeeper_agent.gateway.policy import Forge
from loopkeeper_agent.gateway.refusal import Refused
from loopkeeper_agent.gateway.upstream import Upstream, json_object, picked, read_json, read_up_to, relay, streamed

_MEDIA_TYPE = "application/vnd.git-lfs+json"
_METHODS = {"download": "GET", "upload": "PUT", "verify": "POST"}
_LINKS = "info/lfs/links/"
_MAX_BATCH = 2**18
_LIFETIME = 3600


@dataclass(frozen=True)
class _Link:
    repository: str
    method: str
    url: str
    headers: dict[str, str]


class LargeFiles:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._links: TTLCache[str, _Link] = TTLCache(4096, _LIFETIME)

    async def answer(
        self, request: web.BaseRequest, forge: Forge, repository: str, action: str, login: dict[str, str]
    ) -> web.StreamResponse:
        if (request.method, action) == ("POST", "info/lfs/objects/batch"):
            return await self._batch(request, forge, repository, login)
        link = self._links.get(action.removeprefix(_LINKS))
        if not link or (link.repository, link.method) != (repository, request.method):
            raise Refused("the gateway passes on only LFS downloads and uploads, and no locks", 404)
        headers = picked(request.headers, "Accept", "Content-Type", "Content-Length", "Range") | link.headers
        async with self._upstream.send(link.method, link.url, headers, streamed(request)) as answer:
            return await relay(request, answer)

    async def _batch(
        self, request: web.BaseRequest, forge: Forge, repository: str, login: dict[str, str]
    ) -> web.Response:
        asked = json_object(await read_up_to(request.content, _MAX_BATCH))
        operation = asked.get("operation")
        if operation != "download" and not (operation == "upload" and forge.is_own(repository)):
            raise Refused(f"this session may upload only to {forge.repository}")
        body = {key: asked[key] for key in ("operation", "objects", "ref") if key in asked} | {"transfers": ["basic"]}
        url = f"{forge.clone_url_of(repository).removesuffix('.git')}.git/info/lfs/objects/batch"
        headers = {"Accept": _MEDIA_TYPE, "Content-Type": _MEDIA_TYPE} | login
        async with self._upstream.send("POST", url, headers, json.dumps(body).encode()) as answer:
            status, batch = answer.status, await read_json(answer)
        if status != 200 or not isinstance(batch, dict):
            said = f": {batch['message']}" if isinstance(batch, dict) and "message" in batch else ""
            raise Refused(f"the forge answered {status} for the LFS files of {repository}{said}", max(status, 403))

        def own_link(name: str, given: dict[str, Any]) -> dict[str, object]:
            headers = {key.title(): value for key, value in (given.get("header") or {}).items()}
            headers.pop("Transfer-Encoding", None)
            at_forge = URL(given["href"]).origin() == URL(url).origin()
            link = _Link(repository, _METHODS[name], given["href"], (login if at_forge else {}) | headers)
            self._links[key := secrets.token_hex(16)] = link
            return {"href": f"http://{name_in_sandbox(forge)}/{repository}.git/{_LINKS}{key}", "expires_in": _LIFETIME}

        objects = []
        for each in batch.get("objects") or []:
            actions = {name: own_link(name, to) for name, to in (each.get("actions") or {}).items() if name in _METHODS}
            known = {key: each[key] for key in ("oid", "size", "error") if key in each}
            objects.append(known | ({"actions": actions, "authenticated": True} if actions else {}))
        return web.json_response({"transfer": "basic", "objects": objects}, content_type=_MEDIA_TYPE)
