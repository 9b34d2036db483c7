"""Sending a request on, and its answer back, a piece at a time."""

import contextlib
import json
import urllib.request
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

import aiohttp
import pydantic_core
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from loopkeeper_agent.gateway.refusal import Refused

Body = bytes | AsyncIterator[bytes] | None

_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect", "host"}
    | {"proxy-authorization", "proxy-authenticate", "proxy-connection"}
)
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=15, sock_read=900)  # a model may think for minutes in silence
_MAX_ANSWER = 2**23


class Upstream:
    """One session's connections to other servers."""

    def __init__(self) -> None:
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # the listener limits the requests
            timeout=_TIMEOUT,
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type"),
            max_field_size=2**16,
        )

    async def close(self) -> None:
        await self._http.close()

    @contextlib.asynccontextmanager
    async def send(
        self, method: str, url: str, headers: Mapping[str, str], body: Body = None, *, direct: bool = False
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Follows no redirect. Unless `direct`, it uses the session host's own proxy, if that has one."""
        to = URL(url, encoded=True)
        proxy = None if direct else _outer_proxy(to.scheme, to.host or "")
        try:
            answer = await self._http.request(
                method, to, headers=headers, data=body, allow_redirects=False, proxy=proxy
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            # Not the error's text, which may hold the address with a token in it.
            raise Unreachable(f"no answer from {to.host} ({type(error).__name__})", error) from error
        async with answer:
            yield answer

    async def ask(self, method: str, url: str, authorization: str, body: object = None) -> tuple[int, Any]:
        """A JSON request of the gateway's own. The status, and the answer or None."""
        headers = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "loopkeeper"}
        headers |= {"Authorization": authorization} if authorization else {}
        async with self.send(method, url, headers, None if body is None else json.dumps(body).encode()) as answer:
            return answer.status, await read_json(answer)


class Unreachable(Refused):
    def __init__(self, why: str, error: Exception) -> None:
        super().__init__(why, 502)
        self.nothing_sent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)


@lru_cache(maxsize=256)
def _outer_proxy(scheme: str, host: str) -> str | None:
    return None if urllib.request.proxy_bypass(host) else urllib.request.getproxies().get(scheme)


def passed_on(headers: Mapping[str, str], without: Collection[str] = ()) -> CIMultiDict[str]:
    """`without` is in lower case."""
    return CIMultiDict((k, v) for k, v in headers.items() if k.lower() not in _HOP_BY_HOP and k.lower() not in without)


def picked(headers: Mapping[str, str], *names: str) -> dict[str, str]:
    return {name: headers[name] for name in names if name in headers}


def streamed(request: web.BaseRequest) -> Body:
    return request.content.iter_any() if request.body_exists else None


async def read_up_to(content: aiohttp.StreamReader, limit: int) -> bytes:
    pieces, size = [], 0
    async for piece in content.iter_any():
        pieces.append(piece)
        if (size := size + len(piece)) > limit:
            raise Refused(f"the body is over the limit of {limit // 1024} KiB", 413)
    return b"".join(pieces)


async def read_json(answer: aiohttp.ClientResponse) -> Any:
    """None if it is not JSON."""
    try:
        return json.loads(await read_up_to(answer.content, _MAX_ANSWER))
    except ValueError:
        return None


def json_object(body: bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        if isinstance(parsed := pydantic_core.from_json(body), dict):
            return parsed
    raise Refused("the body is not a JSON object", 400)


async def relay(
    request: web.BaseRequest,
    answer: aiohttp.ClientResponse,
    *,
    cookies: bool = False,
    watch: Callable[[bytes], None] | None = None,
) -> web.StreamResponse:
    """`watch` sees each piece before the sandbox does."""
    headers = passed_on(answer.headers, () if cookies else ("set-cookie",))
    response = web.StreamResponse(status=answer.status, headers=headers)
    await response.prepare(request)
    try:
        async for piece in answer.content.iter_any():
            if watch:
                watch(piece)
            await response.write(piece)
    except BaseException as error:
        # Half an answer must not look like a whole one.
        if request.transport:
            request.transport.abort()
        if not isinstance(error, aiohttp.ClientError | OSError):
            raise
    return response
