"""The model APIs: inference only, signed with the real key, and only while the session may spend."""

import asyncio
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from loopkeeper_agent.gateway import variables
from loopkeeper_agent.gateway.keys import Keys
from loopkeeper_agent.gateway.policy import Policy
from loopkeeper_agent.gateway.refusal import Refused
from loopkeeper_agent.gateway.tally import Tally
from loopkeeper_agent.gateway.targets import address
from loopkeeper_agent.gateway.upstream import Unreachable, Upstream, json_object, passed_on, read_up_to, relay
from loopkeeper_agent.gateway.usage import UsageReader
from loopkeeper_agent.harness.reading import Tokens

MAX_REQUEST = 2**25  # Anthropic's own limit
_MAX_HELD = 3 * MAX_REQUEST  # by all of a session's requests together
_MAX_AT_ONCE = 16  # bounds how far past its budget a session can get
_FREE = "/v1/messages/count_tokens"
_OURS = ("authorization", "x-api-key", "cookie", "accept-encoding", "content-length", "content-encoding")


@dataclass(frozen=True)
class Provider:
    keys: tuple[str, ...]
    base_variable: str
    default_base: str
    paths: tuple[str, ...]
    version_in_base: bool = False  # otherwise a base URL may end in /v1 or not: Anthropic's SDKs differ


PROVIDERS = {
    "anthropic": Provider(
        variables.ANTHROPIC_KEYS, "ANTHROPIC_BASE_URL", "https://api.anthropic.com", ("/v1/messages", _FREE)
    ),
    "openai": Provider(
        variables.OPENAI_KEYS,
        "OPENAI_BASE_URL",
        "https://api.openai.com/v1",
        ("/v1/responses", "/v1/responses/compact", "/v1/chat/completions"),
        version_in_base=True,
    ),
}


def why_held(policy: Policy, cost: float) -> str | None:
    if not policy.running:
        return "the session is not running"
    if policy.budget is not None and cost >= policy.budget:
        return f"the session has spent its ${policy.budget:,.2f} budget. `/loop budget` or spec.budget raises it."
    return policy.hold


class ModelRoute:
    def __init__(self, policy: Callable[[], Policy], keys: Keys, tally: Tally, upstream: Upstream) -> None:
        self._policy, self._keys, self._tally, self._upstream = policy, keys, tally, upstream
        self._turns = asyncio.Semaphore(_MAX_AT_ONCE)
        self._in_flight: set[asyncio.Timeout] = set()
        self._held_bytes = self._last_cached = 0

    def end_if_held(self, but: asyncio.Timeout | None = None) -> None:
        if why_held(self._policy(), self._tally.cost):
            for deadline in self._in_flight - {but}:
                if not deadline.expired():
                    deadline.reschedule(0)

    async def answer(self, request: web.BaseRequest, provider: Provider, path: str, query: str) -> web.StreamResponse:
        if request.method != "POST" or path not in provider.paths:
            raise Refused(f"the gateway passes on only POST to {', '.join(provider.paths)}")
        self._check()
        size = MAX_REQUEST if request.content_length is None else request.content_length
        if size > MAX_REQUEST:
            raise Refused("the request is over the limit of 32 MiB", 413)
        if self._held_bytes + size > _MAX_HELD:
            raise Refused("too many large requests at once", 429)
        url = address(self._base(provider), path.removeprefix("/v1"), query if query == "beta=true" else "")
        self._held_bytes += size
        try:
            async with asyncio.timeout(None) as deadline:
                self._in_flight.add(deadline)
                try:
                    async with self._turns:
                        return await self._forward(request, provider, path, url, deadline)
                finally:
                    self._in_flight.remove(deadline)
        except TimeoutError:
            raise Refused(why_held(self._policy(), self._tally.cost) or "the request was ended") from None
        finally:
            self._held_bytes -= size

    def _base(self, provider: Provider) -> str:
        base = (self._keys.get(provider.base_variable) or provider.default_base).rstrip("/")
        if not re.fullmatch(r"https?://[^\s/@?#]+(/[^\s?#]*)?", base):
            raise Refused(f"{provider.base_variable} must be an http or https address, with no login or query")
        return base if provider.version_in_base else f"{base.removesuffix('/v1')}/v1"

    def _check(self) -> None:
        if why := why_held(self._policy(), self._tally.cost):
            raise Refused(why)

    async def _forward(
        self, request: web.BaseRequest, provider: Provider, path: str, url: str, deadline: asyncio.Timeout
    ) -> web.StreamResponse:
        body, asked_for = _countable(await read_up_to(request.content, MAX_REQUEST), path)
        headers = passed_on(request.headers, _OURS)
        headers.update(self._signature(provider) | {"Accept-Encoding": "identity"})
        self._check()
        reader, charged, billed = UsageReader(stream=True), Tokens(), path != _FREE

        def charge(total: Tokens) -> None:
            nonlocal charged
            if billed and total != charged:
                more = {name: getattr(total, name) - getattr(charged, name) for name in ("input", "cached", "output")}
                # An alias in the request is answered with a dated name.
                model = reader.model if reader.model in self._policy().prices else asked_for
                self._tally.spend(model, Tokens(**more))
                charged = total
                self.end_if_held(but=deadline)  # the answer that spends the last cent is paid for

        def watch(piece: bytes) -> None:
            reader.feed(piece)
            charge(reader.tokens)

        try:
            async with self._upstream.send("POST", url, headers, body) as answer:
                billed = billed and answer.status < 300
                reader = UsageReader(stream=answer.content_type != "application/json")
                return await relay(request, answer, watch=watch)
        except Unreachable as error:
            billed = billed and not error.nothing_sent
            raise
        finally:
            if reader.complete:
                self._last_cached = reader.tokens.cached
            else:
                charge(reader.estimate(len(body), self._last_cached))

    def _signature(self, provider: Provider) -> dict[str, str]:
        if not (found := self._keys.first(provider.keys)):
            raise Refused(f"the harness credentials have none of {', '.join(provider.keys)}", 401)
        variable, key = found
        return {"x-api-key": key} if variable == "ANTHROPIC_API_KEY" else {"Authorization": f"Bearer {key}"}


def _countable(body: bytes, path: str) -> tuple[bytes, str]:
    """The request in a form whose answer says what it used, and its model."""
    asked: dict[str, Any] = json_object(body)
    if asked.get("background"):
        raise Refused("the tokens of a background response cannot be counted; leave out `background`")
    if path == "/v1/chat/completions" and asked.get("stream"):
        body = json.dumps(asked | {"stream_options": {"include_usage": True}}).encode()
    return body, str(asked.get("model"))
