"""The forge's API: what its rules approve is signed and sent on."""

import asyncio
import json

from aiohttp import web
from yarl import URL

from loopkeeper_agent.gateway.forge_rules import ApiCall, ForgeRules
from loopkeeper_agent.gateway.policy import Forge
from loopkeeper_agent.gateway.upstream import Upstream, json_object, passed_on, picked, read_json, read_up_to, relay

_MAX_BODY = 2**19  # a comment has at most 65,536 characters
_MAX_AT_ONCE = 4
_HEADERS = ("Accept", "User-Agent", "X-GitHub-Api-Version", "GraphQL-Features")


class ForgeApiRoute:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream, self._turns = upstream, asyncio.Semaphore(_MAX_AT_ONCE)

    async def answer(
        self, request: web.BaseRequest, forge: Forge, rules: ForgeRules, path: str, query: str
    ) -> web.StreamResponse:
        async with self._turns:
            given = await read_up_to(request.content, _MAX_BODY)
            body = json_object(given) if given and request.method != "GET" else {}
            approved = await rules.approve(forge, ApiCall(request.method, path, query, body))
            headers = picked(request.headers, *_HEADERS) | {"Content-Type": "application/json"}
            headers |= {"Authorization": f"token {approved.token}"} if approved.token else {}
            sent = None if approved.body is None else json.dumps(approved.body).encode()
            async with self._upstream.send(request.method, approved.url, headers, sent) as answer:
                if approved.on_answer and answer.status < 300:
                    approved.on_answer(content := await read_json(answer))
                    kept = passed_on(answer.headers, ("content-length", "content-type", "set-cookie"))
                    return web.json_response(content, status=answer.status, headers=kept)
                if not (download := _download(request.method, approved.url, answer.headers.get("Location"))):
                    return await relay(request, answer)
            async with self._upstream.send("GET", download, {}) as answer:
                return await relay(request, answer)


def _download(method: str, url: str, location: str | None) -> str | None:
    """Logs and archives come from another server, which gh cannot reach. A redirect within the API is checked anew."""
    if method != "GET" or not location:
        return None
    to = URL(url, encoded=True).join(URL(location, encoded=True))
    return str(to) if to.origin() != URL(url).origin() else None
