"""A node's ttyd, behind the board's address.

It is reached through `kubectl exec`, since a forwarded port would be open to anybody on this machine. Its page is the
node's code and not ours, so it runs in a sandboxed frame with no network, and the board's page holds the socket.
"""

import asyncio
import contextlib
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import WSMsgType, web

from loopkeeper_api.web import HUB, STEER, WATCH
from loopkeeper_cli.board import live
from loopkeeper_cli.board.cluster import Cluster
from loopkeeper_cli.board.markup import page, sentence
from loopkeeper_cli.board.session_page import PATH, SessionPage
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.plugin import nodes
from loopkeeper_cli.plugin.nodes import Node

_NODE = "/nodes/{node}/terminal"
_TTYD = "http://localhost"
_PATIENCE = 60.0
# ttyd sends no output on a socket whose greeting comes after its first ping, at 5 s.
_GREET_WITHIN = 2.0
_BRIDGE = (Path(__file__).parent / "static/frame.js").read_bytes()
_FRAME_POLICY = (
    "sandbox allow-scripts allow-popups allow-popups-to-escape-sandbox; default-src 'none'; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"
)
# A terminal's answers to queries, after ttyd's "0" for input. tmux takes one that comes late, or twice, for keys.
_ANSWERS = re.compile(rb"0(?:\x1b\[[?>]?[\d;]*(?:[cnt]|\$y)|\x1b\[\??\d+;\d+R|\x1b[P\]][^\x07\x1b]*(?:\x07|\x1b\\))+")


class _Through(aiohttp.BaseConnector):
    """Its one connection is a socket that is open already."""

    def __init__(self, open_socket: socket.socket) -> None:
        super().__init__()
        self._socket = open_socket

    async def _create_connection(self, *_: Any, **__: Any) -> Any:
        return (await asyncio.get_running_loop().create_unix_connection(self._factory, sock=self._socket))[1]


class Terminals:
    def __init__(self, cluster: Cluster, pages: SessionPage) -> None:
        self._cluster, self._pages = cluster, pages
        self._frames: dict[str, bytes] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(f"{PATH}/terminal", self._of_session),
            web.get(_NODE, self._hub),
            web.get(f"{_NODE}/frame", self._frame),
            web.get(f"{_NODE}/socket", self._socket),
            web.get(f"{_NODE}/earlier", self._earlier),
        ]

    async def _of_session(self, request: web.Request) -> web.Response:
        await self._refresh_if_off()
        return self._pages.tab(request, "terminal", "terminal.html")

    async def _hub(self, request: web.Request) -> web.Response:
        await self._refresh_if_off()
        return page("hub.html", cluster=self._cluster, node=request.match_info["node"], hub=HUB)

    async def _refresh_if_off(self) -> None:
        if not self._cluster.terminals:
            await asyncio.wait([self._cluster.refresh()], timeout=5)

    async def _frame(self, request: web.Request) -> web.Response:
        name = request.match_info["node"]
        if name not in self._frames:
            try:
                async with self._ttyd(name) as http, http.get(_TTYD, raise_for_status=True) as reply:
                    before, head, rest = (await reply.read()).partition(b"<head>")
            except Failure as failure:
                raise web.HTTPBadGateway(text=sentence(failure)) from None
            self._frames[name] = b"%b%b<script>%b</script>%b" % (before, head, _BRIDGE, rest)
        headers = {"Content-Security-Policy": _FRAME_POLICY}
        return web.Response(body=self._frames[name], content_type="text/html", charset="utf-8", headers=headers)

    async def _earlier(self, request: web.Request) -> web.Response:
        try:
            node = await self._node(request.match_info["node"])
            text = await asyncio.to_thread(node.ask, "scrollback", "--", _tmux_name(request))
        except Failure as failure:
            raise web.HTTPBadGateway(text=sentence(failure)) from None
        return web.Response(body=text, content_type="text/plain", charset="utf-8")

    async def _socket(self, request: web.Request) -> web.StreamResponse:
        browser = web.WebSocketResponse(protocols=["tty"], heartbeat=live.HEARTBEAT)
        await browser.prepare(request)
        try:
            async with self._ttyd_socket(request) as ttyd:
                opened = time.monotonic()
                await browser.send_json({"ready": True})
                greeting = await browser.receive()
                if in_time := time.monotonic() - opened < _GREET_WITHIN:
                    await _join(browser, ttyd, greeting)
            if not in_time and not browser.closed:
                async with self._ttyd_socket(request) as ttyd:
                    await _join(browser, ttyd, greeting)
        except Failure as failure:
            with contextlib.suppress(ConnectionError):
                await browser.send_json({"problem": sentence(failure)})
        await browser.close()
        return browser

    async def _node(self, name: str) -> Node:
        if not self._cluster.may.read_nodes:
            raise Failure("a terminal takes the role loopkeeper-attacher")
        return await asyncio.to_thread(nodes.named, self._cluster.kubectl, name)

    @contextlib.asynccontextmanager
    async def _ttyd_socket(self, request: web.Request) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        query = {"arg": name} if (name := _tmux_name(request)) else {}
        async with (
            self._ttyd(request.match_info["node"]) as http,
            http.ws_connect(f"{_TTYD}/ws", params=query, protocols=["tty"], origin=_TTYD) as ttyd,
        ):
            yield ttyd

    @contextlib.asynccontextmanager
    async def _ttyd(self, name: str) -> AsyncIterator[aiohttp.ClientSession]:
        door = STEER if self._cluster.may.type else WATCH
        argv, env = (node := await self._node(name)).command(nodes.HELPER, "connect", door.name)
        ours, theirs = socket.socketpair()
        with ours, tempfile.TemporaryFile() as errors:
            with theirs:
                relay = subprocess.Popen(argv, env=env, stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=errors)
            ours.setblocking(False)
            timeout = aiohttp.ClientTimeout(sock_read=_PATIENCE)
            try:
                async with aiohttp.ClientSession(connector=_Through(ours), timeout=timeout) as http:
                    yield http
            except (aiohttp.ClientError, OSError):
                errors.seek(0)
                raise Failure(str(node.failure(errors.read())).partition("; try again")[0]) from None
            finally:
                relay.kill()
                relay.wait()


def _tmux_name(request: web.Request) -> str:
    return " ".join(request.query.getall("arg", []))[:1000].replace("\0", " ")


async def _join(
    browser: web.WebSocketResponse, ttyd: aiohttp.ClientWebSocketResponse, greeting: aiohttp.WSMessage
) -> None:
    if greeting.type is not WSMsgType.BINARY:
        return
    await ttyd.send_bytes(greeting.data)
    ways = [asyncio.create_task(_pass_on(*ends)) for ends in ((browser, ttyd), (ttyd, browser))]
    try:
        await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for way in ways:
            way.cancel()
    if ways[1].done() and ttyd.close_code == aiohttp.WSCloseCode.OK and not browser.closed:
        await browser.send_json({"ended": True})


async def _pass_on(source: Any, sink: Any) -> None:
    from_browser = isinstance(source, web.WebSocketResponse)
    with contextlib.suppress(ConnectionError):
        async for message in source:
            if message.type is WSMsgType.BINARY and not (from_browser and _ANSWERS.fullmatch(message.data)):
                await sink.send_bytes(message.data)
