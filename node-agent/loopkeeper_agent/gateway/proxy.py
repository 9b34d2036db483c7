"""The HTTP proxy for all other traffic. It goes by host name, and adds no credentials."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from typing import cast

from aiohttp import web
from yarl import URL

from loopkeeper_agent.gateway.refusal import Refused
from loopkeeper_agent.gateway.tally import Tally
from loopkeeper_agent.gateway.targets import Target
from loopkeeper_agent.gateway.upstream import Unreachable, Upstream, passed_on, relay, streamed
from loopkeeper_api.host_rules import Address, HostRules

_CONNECT_TIMEOUT = 10


class Proxy:
    def __init__(self, rules: Callable[[], HostRules], tally: Tally, upstream: Upstream) -> None:
        self._rules, self._tally, self._upstream = rules, tally, upstream
        self._resolver = ThreadPoolExecutor(4)  # its own, so that slow names hold up no other session
        self._tunnels: dict[asyncio.Transport, tuple[Target, Address]] = {}

    def close(self) -> None:
        self._resolver.shutdown(wait=False, cancel_futures=True)
        for transport in self._tunnels:
            transport.abort()

    def end_forbidden_tunnels(self) -> None:
        rules = self._rules()
        for transport, (target, address) in self._tunnels.items():
            if not (rules.allow_host(target.host, target.port) and rules.allow_address(address, target.port)):
                transport.abort()

    async def reaches(self, url: str) -> bool:
        """Whether the sandbox could fetch it by itself."""
        try:
            return bool(await self._resolve(Target(URL(url).raw_host or "", URL(url).port or 0)))
        except Refused:
            return False

    async def forward(self, request: web.BaseRequest, target: Target) -> web.StreamResponse:
        headers = passed_on(request.headers)
        headers["Host"] = _authority(target.host, target.port).removesuffix(":80")
        for address in await self._resolve(target):
            url = f"http://{_authority(str(address), target.port)}{target.path}{'?' * bool(target.query)}{target.query}"
            try:
                async with self._upstream.send(request.method, url, headers, streamed(request), direct=True) as answer:
                    return await relay(request, answer, cookies=True)
            except Unreachable as error:
                if not error.nothing_sent:
                    raise
        raise Refused(f"no connection to {target.host}", 502)

    async def tunnel(self, request: web.BaseRequest, target: Target) -> web.StreamResponse:
        far, address = await self._connect(target)
        if not (near := request.transport):
            far.abort()
            raise ConnectionResetError
        # aiohttp has no tunnels, so the connection is taken from it and handed back once it is closed.
        inward, outward = _Pipe(near), _Pipe(far)
        inward.opposite, outward.opposite = outward, inward
        far.set_protocol(inward)
        near.set_protocol(outward)
        near.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        far.resume_reading()
        self._tunnels[near] = target, address
        self.end_forbidden_tunnels()
        try:
            await outward.lost.wait()
        finally:
            del self._tunnels[near]
            near.abort()
            asyncio.get_running_loop().call_soon(request.protocol.connection_lost, None)
        return web.Response()

    async def _connect(self, target: Target) -> tuple[asyncio.Transport, Address]:
        loop = asyncio.get_running_loop()
        for address in await self._resolve(target):
            with contextlib.suppress(OSError):
                async with asyncio.timeout(_CONNECT_TIMEOUT):
                    return (await loop.create_connection(_Paused, str(address), target.port))[0], address
        raise Refused(f"no connection to {target.host}", 502)

    async def _resolve(self, target: Target) -> list[Address]:
        """The addresses to connect to. The name is not looked up again, since the next answer may differ."""
        host, port = target.host, target.port
        if not self._rules().allow_host(host, port):  # before the lookup, which would itself carry data out
            self._tally.note_refused(host)
            raise Refused(f"{host} is not in sandbox.network.allow")
        try:
            found = await asyncio.get_running_loop().run_in_executor(
                self._resolver, socket.getaddrinfo, host, port, 0, socket.SOCK_STREAM
            )
        except OSError:
            raise Refused(f"{host} cannot be resolved", 502) from None
        addresses = sorted((ip_address(entry[4][0]) for entry in found), key=lambda address: address.version)
        if not (allowed := [address for address in addresses if self._rules().allow_address(address, port)]):
            self._tally.note_refused(host)
            raise Refused(f"{host} has a private address; sandbox.network.allow must name that address too")
        self._tally.note_reached(host)
        return allowed


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class _Paused(asyncio.Protocol):
    """Leaves unread what a server that speaks first has sent."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        cast(asyncio.Transport, transport).pause_reading()


class _Pipe(asyncio.Protocol):
    """Writes what it receives to `to`, and reads no faster than that takes it."""

    opposite: "_Pipe"

    def __init__(self, to: asyncio.Transport) -> None:
        self._to, self.lost, self.ended = to, asyncio.Event(), False

    def data_received(self, data: bytes) -> None:
        self._to.write(data)

    def eof_received(self) -> bool:
        self.ended = True
        with contextlib.suppress(OSError):
            self._to.write_eof()
        return not self.opposite.ended

    def pause_writing(self) -> None:
        self._to.pause_reading()

    def resume_writing(self) -> None:
        self._to.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._to.close()
        self.lost.set()
