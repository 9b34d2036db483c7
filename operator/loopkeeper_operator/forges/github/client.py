"""The one client of GitHub's REST API."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp
from cachetools import TLRUCache
from gidgethub import sansio
from yarl import URL

from loopkeeper_api.workitem import GITHUB
from loopkeeper_operator.forge_errors import BadCredentials, ForgeError, Refused
from loopkeeper_operator.forges.github import metrics, objects
from loopkeeper_operator.forges.github.credentials import HOW_TO_SET, App, read_credentials
from loopkeeper_operator.forges.objects import Repository, User, page_of
from loopkeeper_operator.forges.rest import SERVER_TIMEOUT, Elsewhere, M, Reply, RestClient, Token

_TOKEN_MARGIN = 300
_CACHED_BYTES = 2**27  # counted as GitHub sends them; what is kept of a page is a small part of that
_PAGE_OVERHEAD = 2**13
_OWN = ""  # in place of an owner: the token's or the App's own account


@dataclass(frozen=True)
class _Page:
    etag: str | None
    value: Any
    next: URL | None
    size: int


class GitHub(RestClient):
    provider, how_to_set, patience = GITHUB, HOW_TO_SET, SERVER_TIMEOUT + 5
    requests, polls = metrics.REQUESTS, metrics.POLLS
    credentials: Token | App | None

    def __init__(self) -> None:
        super().__init__()
        self._minting = asyncio.Lock()
        self._keep_for = 2  # rounds of the poller, so that the pages of closed items and old commits go

    def _read_credentials(self) -> Token | App | None:
        return read_credentials()

    def _forget(self) -> None:
        super()._forget()
        self._login: list[str | None] = []
        self._tokens: dict[str, objects.InstallationToken] = {}
        self._round, self._round_failed = 0, False
        self._cache: TLRUCache[URL, _Page] = TLRUCache(
            _CACHED_BYTES, lambda _url, _page, now: now + self._keep_for, lambda: self._round, lambda page: page.size
        )

    def end_round(self, asked_again_within: int) -> None:
        """A round in which GitHub failed does not count, or an outage would cost every ETag."""
        self._round += 0 if self._round_failed else 1
        self._round_failed = False
        self._keep_for = asked_again_within + 1 if asked_again_within else 0

    async def login(self) -> str | None:
        """None for an installation token that was minted elsewhere: it cannot ask."""
        known = self._login
        if not known:
            if isinstance(self.credentials, App):
                known.append(f"{(await self.get(_OWN, '/app', objects.App)).slug}[bot]")
            else:
                try:
                    known.append((await self.get(_OWN, "/user", User)).login)
                except Refused:
                    known.append(None)
        return known[0]

    async def _reached(self, owner: str) -> AsyncIterator[Repository]:
        if isinstance(self.credentials, App):
            async for page in self.pages(owner, "/installation/repositories", objects.InstalledRepositories):
                for repository in page.repositories:
                    yield repository
        else:
            async for repository in super()._reached(owner):
                yield repository

    async def get(self, owner: str, path: str, model: type[M]) -> M:
        return (await self._get(owner, URL(self.api + path), model))[0]

    async def pages(self, owner: str, path: str, model: type[M], **query: str) -> AsyncIterator[M]:
        url: URL | None = URL(self.api + path).with_query({"per_page": "100"} | query)
        while url:
            page, url = await self._get(owner, url, model)
            yield page

    async def lists(self, owner: str, path: str, model: type[M], **query: str) -> AsyncIterator[list[M]]:
        async for page in self.pages(owner, path, page_of(model), **query):
            yield page.root or []

    async def download(self, owner: str, path: str) -> bytes | URL:
        """The content, or its address if that is on another server, where the credentials must not go."""
        try:
            return (await self._call(owner, "GET", URL(self.api + path))).body
        except Elsewhere as redirect:
            return redirect.url

    async def _get(self, owner: str, url: URL, model: type[M]) -> tuple[M, URL | None]:
        """Conditional, since an answer of 304 costs no rate limit."""
        cache = self._cache
        page = cache.get(url)
        try:
            reply = await self._call(owner, "GET", url, etag=page.etag if page else None)
        except ForgeError as error:
            self._round_failed |= not isinstance(error, Refused)
            raise
        if not page or reply.status != 304:
            value, size = self._parse(model, reply), len(reply.body) + _PAGE_OVERHEAD
            page = _Page(reply.headers.get("etag"), value, reply.next, size)
        cache[url] = page
        if reply.status == 304 and not page.next and objects.is_full(page.value):
            # A list that has grown past a full page can leave that page, and so its ETag, as it was.
            return page.value, url.update_query(page=int(url.query.get("page", 1)) + 1)
        return page.value, page.next

    async def _call(self, owner: str, method: str, url: URL, body: object = None, etag: str | None = None) -> Reply:
        if self.credentials is None:
            raise self._no_credentials()
        if isinstance(self.credentials, Token) or owner == _OWN:
            return await self._signed(_OWN, self.credentials.bearer(), method, url, body, etag)
        owner = owner.lower()
        token = await self._installation_token(owner)
        try:
            return await self._signed(owner, token, method, url, body, etag)
        except BadCredentials:  # revoked before its time; the request had no effect
            self._tokens.pop(owner, None)
            return await self._signed(owner, await self._installation_token(owner), method, url, body, etag)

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

    async def _signed(self, account: str, token: str, method: str, url: URL, body: object, etag: str | None) -> Reply:
        headers = sansio.create_headers("loopkeeper", jwt=token) | ({"if-none-match": etag} if etag else {})
        return await self._request(account, headers, method, url, body)

    def _note(self, account: str, reply: aiohttp.ClientResponse, sent: float) -> None:
        super()._note(account, reply, sent)
        if (rate := sansio.RateLimit.from_http(reply.headers)) is not None:  # one that is used up is false
            metrics.RATE_LIMIT.labels(account).set(rate.limit)
            metrics.RATE_REMAINING.labels(account).set(rate.remaining)

    def _limit_resets_at(self, headers: Mapping[str, str]) -> float | None:
        rate = sansio.RateLimit.from_http(headers)
        return rate.reset_datetime.timestamp() if rate is not None and rate.remaining == 0 else None
