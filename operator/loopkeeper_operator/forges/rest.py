"""What the clients of the forges' REST APIs share. None repeats a request that may have had an effect."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from typing import ClassVar, TypeVar

import aiohttp
from prometheus_client import Counter
from pydantic import BaseModel, ValidationError
from yarl import URL

from loopkeeper_api.workitem import FORGE_NAMES, WorkItem
from loopkeeper_operator.forge_errors import BadCredentials, ForgeError, RateLimited, Refused, Unavailable
from loopkeeper_operator.forges import objects

M = TypeVar("M", bound=BaseModel)

# By then a request has happened or never will: GitHub gives up on it, and Gitea does when we hang up.
SERVER_TIMEOUT = 10
_SECONDARY_LIMIT_WAIT = 60  # what GitHub asks for when it names no time; twice as long at each repeat
_REDIRECTS = 5


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    variable: str

    def bearer(self) -> str:
        if not (self.value.isascii() and self.value.isprintable()):
            raise BadCredentials(401, f"{self.variable} must hold the token and nothing else, on one line")
        return self.value


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes
    headers: Mapping[str, str]
    next: URL | None


class Elsewhere(Refused):
    def __init__(self, url: URL, provider: str) -> None:
        way_out = f"if that is right, set {provider}.apiUrl to it"
        super().__init__(301, f"{FORGE_NAMES[provider]} sent us on to {url.origin()}; {way_out}")
        self.url = url


def path_of(item: WorkItem) -> str:
    return f"/repos/{item.owner}/{item.repo}"


class RestClient(ABC):
    """`owner` is whose repositories a call is about: a GitHub App has a token and a rate limit for each."""

    provider: ClassVar[str]
    how_to_set: ClassVar[str]  # the credentials
    patience: ClassVar[float]  # for an answer
    requests: ClassVar[Counter]
    polls: ClassVar[Counter]

    def __init__(self) -> None:
        self.api, self.name = "", FORGE_NAMES[self.provider]
        self.credentials: object = None
        self.skew = 0.0  # how far the forge's clock is ahead of ours
        self._http: aiohttp.ClientSession | None = None
        self._forget()

    def configure(self, api: str) -> bool:
        """Read the credentials again, and say whether they or the address have changed."""
        credentials = self._read_credentials()
        if (api, credentials) == (self.api, self.credentials):
            return False
        self.api, self.credentials = api, credentials
        self._forget()
        return True

    async def close(self) -> None:
        if self._http:
            await self._http.close()

    def end_round(self, asked_again_within: int) -> None:
        """What the poller still reads, it asks for again within that many rounds. 0: no round follows."""

    def now(self) -> float:
        """The time on the forge's clock."""
        return time.time() + self.skew

    @abstractmethod
    async def login(self) -> str | None:
        """Our own account, if the credentials can tell."""

    async def repositories(self, owner: str) -> list[objects.Repository]:
        """Those of the owner's that the credentials reach."""
        return [each async for each in self._reached(owner) if each.owner_name.lower() == owner.lower()]

    async def get(self, owner: str, path: str, model: type[M]) -> M:
        return self._parse(model, await self._call(owner, "GET", URL(self.api + path)))

    @abstractmethod
    def lists(self, owner: str, path: str, model: type[M], **query: str) -> AsyncIterator[list[M]]:
        """The pages of a bare list. Each is fetched only when the caller gets to it."""

    async def each(self, owner: str, path: str, model: type[M], **query: str) -> AsyncIterator[M]:
        async for page in self.lists(owner, path, model, **query):
            for element in page:
                yield element

    async def create(self, owner: str, path: str, body: object, model: type[M]) -> M:
        return self._parse(model, await self._call(owner, "POST", URL(self.api + path), body))

    async def send(self, owner: str, method: str, path: str, body: object = None) -> None:
        await self._call(owner, method, URL(self.api + path), body)

    @abstractmethod
    def _read_credentials(self) -> object: ...

    @abstractmethod
    async def _call(self, owner: str, method: str, url: URL, body: object = None) -> Reply: ...

    def _reached(self, owner: str) -> AsyncIterator[objects.Repository]:
        return self.each(owner, "/user/repos", objects.Repository)

    def _forget(self) -> None:
        self._limited_until: dict[str, float] = {}
        self._next_wait: dict[str, float] = {}

    def _no_credentials(self) -> BadCredentials:
        return BadCredentials(401, f"there are no {self.name} credentials; {self.how_to_set}")

    async def _request(self, account: str, headers: dict[str, str], method: str, url: URL, body: object) -> Reply:
        if (wait := self._limited_until.get(account, 0) - time.monotonic()) > 0:
            raise RateLimited(429, wait, self.name)
        self._http = self._http or aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=self.patience), trust_env=True, cookie_jar=aiohttp.DummyCookieJar()
        )
        # aiohttp would follow a 301 to a POST with a GET.
        for _ in range(_REDIRECTS):
            if url.origin() != URL(self.api).origin():
                raise Elsewhere(url, self.provider)
            try:
                sent = time.time()
                async with self._http.request(method, url, headers=headers, json=body, allow_redirects=False) as reply:
                    content = await reply.read()
            except (aiohttp.ClientError, TimeoutError) as error:
                self.requests.labels("0").inc()
                raise Unavailable(0, f"{self.name} did not answer: {str(error) or 'timed out'}") from None
            self._note(account, reply, sent)
            if reply.status in (301, 302, 307, 308) and "location" in reply.headers:
                url = url.join(URL(reply.headers["location"]))
            elif reply.status >= 400:
                raise self._failure(account, reply.status, reply.headers, content)
            else:
                following = URL(reply.links["next"]["url"]) if "next" in reply.links else None
                return Reply(reply.status, content, reply.headers, following)
        raise Refused(301, f"{self.name} redirects in a circle")

    def _note(self, account: str, reply: aiohttp.ClientResponse, sent: float) -> None:
        self.requests.labels(str(reply.status)).inc()
        if reply.status < 400:
            self._next_wait.pop(account, None)
        if date := parsedate_tz(reply.headers.get("date", "")):
            # The least skew that explains it: it was written at some time during the request, and rounded down.
            stamp = mktime_tz(date)
            self.skew = max(stamp - time.time(), 0) or min(stamp + 1 - sent, 0)

    def _failure(self, account: str, status: int, headers: Mapping[str, str], content: bytes) -> ForgeError:
        said = _message(content)
        if status in (403, 429) or (status >= 500 and "retry-after" in headers):
            wait: float | None = None
            if headers.get("retry-after", "").isdigit():
                wait = int(headers["retry-after"])
            elif (reset := self._limit_resets_at(headers)) is not None:
                wait = reset - self.now()
            elif status == 429 or "rate limit" in said.lower():
                wait = self._next_wait.get(account, _SECONDARY_LIMIT_WAIT)
                self._next_wait[account] = wait * 2
            if wait is not None:
                wait = min(max(wait, 1), 3600)
                self._limited_until[account] = time.monotonic() + wait
                return RateLimited(status, wait, self.name)
        # Content that is created too quickly can also be answered with 422.
        passing = status >= 500 or status == 408 or (status == 422 and b"too quickly" in content)
        kind = Unavailable if passing else BadCredentials if status == 401 else Refused
        return kind(status, f"{self.name} answered {status} {said}".strip())

    def _limit_resets_at(self, headers: Mapping[str, str]) -> float | None:
        """If the headers say that it is used up."""
        return None

    def _parse(self, model: type[M], reply: Reply) -> M:
        try:
            return model.model_validate_json(reply.body)
        except ValidationError as error:
            raise Unavailable(reply.status, f"{self.name}'s answer makes no sense: {objects.explain(error)}") from None


def _message(content: bytes) -> str:
    try:
        return str(json.loads(content)["message"])[:200]
    except (ValueError, LookupError, TypeError):
        return ""
