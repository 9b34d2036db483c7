"""The one client of GitHub's REST API. It never repeats a request that may have had an effect."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

import aiohttp
from cachetools import LRUCache
from gidgethub import sansio
from pydantic import BaseModel, ValidationError
from yarl import URL

from loopkeeper_operator.forges.github import metrics, objects
from loopkeeper_operator.forges.github.credentials import HOW_TO_SET, App, Token, read_credentials
from loopkeeper_operator.forges.github.errors import BadCredentials, GitHubError, RateLimited, Refused, Unavailable

M = TypeVar("M", bound=BaseModel)

# GitHub gives up on a request after this long, so by then it has happened or never will.
SERVER_TIMEOUT = 10
_TIMEOUT = SERVER_TIMEOUT + 5
_SECONDARY_LIMIT_WAIT = 60  # what GitHub asks for when it names no time; twice as long at each repeat
_TOKEN_MARGIN = 300
_REDIRECTS = 5
_CACHED_BYTES = 2**27  # counted as GitHub sends them; what is kept of a page is a small part of that
_PAGE_OVERHEAD = 2**13
_OWN = ""  # in place of an owner: the token's or the App's own account


@dataclass(frozen=True)
class _Reply:
    status: int
    body: bytes
    etag: str | None
    next: URL | None


@dataclass(frozen=True)
class _Page:
    etag: str | None
    value: Any
    next: URL | None
    size: int


class _Elsewhere(Refused):
    def __init__(self, url: URL) -> None:
        super().__init__(301, f"GitHub sent us on to {url.origin()}; if that is right, set github.apiUrl to it")
        self.url = url


class GitHub:
    """`owner` is whose repositories a call is about: an App has a token and a rate limit for each."""

    def __init__(self) -> None:
        self.api = ""
        self.credentials: Token | App | None = None
        self._http: aiohttp.ClientSession | None = None
        self.skew = 0.0  # how far GitHub's clock is ahead of ours
        self._minting = asyncio.Lock()
        self._forget()

    def configure(self, api: str) -> bool:
        """Read the credentials again, and say whether they or the address have changed."""
        credentials = read_credentials()
        if (api, credentials) == (self.api, self.credentials):
            return False
        self.api, self.credentials = api, credentials
        self._forget()
        return True

    def _forget(self) -> None:
        self._login: list[str | None] = []
        self._tokens: dict[str, objects.InstallationToken] = {}
        self._limited_until: dict[str, float] = {}
        self._next_wait: dict[str, float] = {}
        self._cache: LRUCache[URL, _Page] = LRUCache(_CACHED_BYTES, lambda page: page.size)

    async def close(self) -> None:
        if self._http:
            await self._http.close()

    def now(self) -> float:
        """The time on GitHub's clock."""
        return time.time() + self.skew

    async def login(self) -> str | None:
        """Our own account. None for an installation token that was minted elsewhere: it cannot ask."""
        known = self._login
        if not known:
            if isinstance(self.credentials, App):
                known.append(f"{(await self.get(_OWN, '/app', objects.App)).slug}[bot]")
            else:
                try:
                    known.append((await self.get(_OWN, "/user", objects.User)).login)
                except Refused:
                    known.append(None)
        return known[0]

    async def repositories(self, owner: str) -> list[objects.Repository]:
        """Those of the owner's that the credentials reach."""
        if isinstance(self.credentials, App):
            pages = self.pages(owner, "/installation/repositories", objects.InstalledRepositories)
            found = [repository async for page in pages for repository in page.repositories]
        else:
            found = [repository async for repository in self.each(owner, "/user/repos", objects.Repository)]
        return [repository for repository in found if repository.owner_name.lower() == owner.lower()]

    async def get(self, owner: str, path: str, model: type[M]) -> M:
        return (await self._get(owner, URL(self.api + path), model))[0]

    async def pages(self, owner: str, path: str, model: type[M], **query: str) -> AsyncIterator[M]:
        url: URL | None = URL(self.api + path).with_query({"per_page": "100"} | query)
        while url:
            page, url = await self._get(owner, url, model)
            yield page

    async def lists(self, owner: str, path: str, model: type[M], **query: str) -> AsyncIterator[list[M]]:
        """The pages of a bare list. Each is fetched only when the caller gets to it."""
        async for page in self.pages(owner, path, objects.page_of(model), **query):
            yield page.root

    async def each(self, owner: str, path: str, model: type[M]) -> AsyncIterator[M]:
        async for page in self.lists(owner, path, model):
            for element in page:
                yield element

    async def create(self, owner: str, path: str, body: object, model: type[M]) -> M:
        return _parse(model, await self._call(owner, "POST", URL(self.api + path), body))

    async def send(self, owner: str, method: str, path: str, body: object = None) -> None:
        await self._call(owner, method, URL(self.api + path), body)

    async def download(self, owner: str, path: str) -> bytes | URL:
        """The content, or its address if that is on another server, where the credentials must not go."""
        try:
            return (await self._call(owner, "GET", URL(self.api + path))).body
        except _Elsewhere as redirect:
            return redirect.url

    async def _get(self, owner: str, url: URL, model: type[M]) -> tuple[M, URL | None]:
        """Conditional, since an answer of 304 costs no rate limit."""
        cache = self._cache
        page = cache.get(url)
        reply = await self._call(owner, "GET", url, etag=page.etag if page else None)
        if not page or reply.status != 304:
            page = cache[url] = _Page(reply.etag, _parse(model, reply), reply.next, len(reply.body) + _PAGE_OVERHEAD)
        elif not page.next and objects.is_full(page.value):
            # A list that has grown past a full page can leave that page, and so its ETag, as it was.
            return page.value, url.update_query(page=int(url.query.get("page", 1)) + 1)
        return page.value, page.next

    async def _call(self, owner: str, method: str, url: URL, body: object = None, etag: str | None = None) -> _Reply:
        if self.credentials is None:
            raise BadCredentials(401, f"there are no GitHub credentials; {HOW_TO_SET}")
        if isinstance(self.credentials, Token) or owner == _OWN:
            return await self._request(_OWN, self.credentials.bearer(), method, url, body, etag)
        owner = owner.lower()
        token = await self._installation_token(owner)
        try:
            return await self._request(owner, token, method, url, body, etag)
        except BadCredentials:  # revoked before its time; the request had no effect
            self._tokens.pop(owner, None)
            return await self._request(owner, await self._installation_token(owner), method, url, body, etag)

    async def _installation_token(self, owner: str) -> str:
        async with self._minting:
            tokens = self._tokens
            if owner not in tokens or tokens[owner].expires_at.timestamp() < self.now() + _TOKEN_MARGIN:
                path = f"/app/installations/{await self._installation(owner)}/access_tokens"
                tokens[owner] = await self.create(_OWN, path, None, objects.InstallationToken)
            return tokens[owner].token

    async def _installation(self, owner: str) -> int:
        async for installation in self.each(_OWN, "/app/installations", objects.Installation):
            if installation.account and installation.account.login.lower() == owner:
                return installation.id
        raise Refused(404, f"the GitHub App is not installed on {owner}")

    async def _request(self, account: str, token: str, method: str, url: URL, body: object, etag: str | None) -> _Reply:
        if (wait := self._limited_until.get(account, 0) - time.monotonic()) > 0:
            raise RateLimited(429, wait)
        self._http = self._http or aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_TIMEOUT), trust_env=True)
        headers = sansio.create_headers("loopkeeper", jwt=token) | ({"if-none-match": etag} if etag else {})
        # aiohttp would follow a 301 to a POST with a GET.
        for _ in range(_REDIRECTS):
            if url.origin() != URL(self.api).origin():
                raise _Elsewhere(url)
            try:
                sent = time.time()
                async with self._http.request(method, url, headers=headers, json=body, allow_redirects=False) as reply:
                    content = await reply.read()
            except (aiohttp.ClientError, TimeoutError) as error:
                metrics.REQUESTS.labels("0").inc()
                raise Unavailable(0, f"GitHub did not answer: {str(error) or 'timed out'}") from None
            self._note(account, reply, sent)
            if reply.status in (301, 302, 307, 308) and "location" in reply.headers:
                url = url.join(URL(reply.headers["location"]))
            elif reply.status >= 400:
                raise self._failure(account, reply.status, reply.headers, content)
            else:
                following = URL(reply.links["next"]["url"]) if "next" in reply.links else None
                return _Reply(reply.status, content, reply.headers.get("etag"), following)
        raise Refused(301, "GitHub redirects in a circle")

    def _note(self, account: str, reply: aiohttp.ClientResponse, sent: float) -> None:
        metrics.REQUESTS.labels(str(reply.status)).inc()
        if (rate := sansio.RateLimit.from_http(reply.headers)) is not None:  # one that is used up is false
            metrics.RATE_LIMIT.labels(account).set(rate.limit)
            metrics.RATE_REMAINING.labels(account).set(rate.remaining)
        if reply.status < 400:
            self._next_wait.pop(account, None)
        if date := parsedate_tz(reply.headers.get("date", "")):
            # The least skew that explains it: it was written at some time during the request, and rounded down.
            stamp = mktime_tz(date)
            self.skew = max(stamp - time.time(), 0) or min(stamp + 1 - sent, 0)

    def _failure(self, account: str, status: int, headers: Mapping[str, str], content: bytes) -> GitHubError:
        said = _message(content)
        if status in (403, 429) or (status >= 500 and "retry-after" in headers):
            wait: float | None = None
            if headers.get("retry-after", "").isdigit():
                wait = int(headers["retry-after"])
            elif (rate := sansio.RateLimit.from_http(headers)) is not None and rate.remaining == 0:
                wait = rate.reset_datetime.timestamp() - self.now()
            elif status == 429 or "rate limit" in said.lower():
                wait = self._next_wait.get(account, _SECONDARY_LIMIT_WAIT)
                self._next_wait[account] = wait * 2
            if wait is not None:
                wait = min(max(wait, 1), 3600)
                self._limited_until[account] = time.monotonic() + wait
                return RateLimited(status, wait)
        # Content that is created too quickly can also be answered with 422.
        passing = status >= 500 or status == 408 or (status == 422 and b"too quickly" in content)
        kind = Unavailable if passing else BadCredentials if status == 401 else Refused
        return kind(status, f"GitHub answered {status} {said}".strip())


def _message(content: bytes) -> str:
    try:
        return str(json.loads(content)["message"])[:200]
    except (ValueError, LookupError, TypeError):
        return ""


def _parse(model: type[M], reply: _Reply) -> M:
    try:
        return model.model_validate_json(reply.body)
    except ValidationError as error:
        raise Unavailable(reply.status, f"GitHub's answer makes no sense: {objects.explain(error)}") from None
