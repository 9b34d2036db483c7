"""One session's socket, and the limit on its connections."""

import asyncio
import contextlib
import logging
import os
import socket
from collections.abc import Callable
from pathlib import Path

import structlog
from aiohttp import web

from loopkeeper_agent.gateway.policy import Policy
from loopkeeper_agent.gateway.routes import Routes

MAX_CONNECTIONS = 256
_TOO_MANY = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\nloopkeeper: too many connections\n"

log = structlog.get_logger()
# aiohttp quotes a malformed request, which is an agent's words.
_SILENT = logging.Logger("requests", logging.CRITICAL)


class Listener:
    def __init__(self, directory: Path, policy: Policy, changed: Callable[[], None]) -> None:
        self._routes = Routes(directory, policy, changed)
        self._http = web.Server(
            self._answer, handler_cancellation=True, access_log=None, logger=_SILENT, auto_decompress=False
        )
        self._path: Path | None = None
        self._file: os.stat_result | None = None
        self._accepting: asyncio.Task[None] | None = None

    async def apply(self, policy: Policy) -> None:
        self._routes.apply(policy)
        await asyncio.sleep(0)  # the requests that it ends are cancelled in the loop's next round
        if (path := Path(policy.socket)) != self._path or not self._is_in_place():
            self._stop_accepting()
            self._accepting, self._path = asyncio.create_task(self._accept(_listen(path))), path
            self._file = path.stat()

    async def close(self) -> None:
        self._stop_accepting()
        for connection in self._http.connections:
            if connection.transport:
                connection.transport.abort()
        await self._http.shutdown(1)
        await self._routes.close()

    def _stop_accepting(self) -> None:
        if self._accepting and self._path:
            self._accepting.cancel()
            if self._is_in_place():
                self._path.unlink(missing_ok=True)

    def _is_in_place(self) -> bool:
        """On a shared volume, the session's next node may have put its own socket there."""
        with contextlib.suppress(OSError):
            return bool(self._path and self._file and os.path.samestat(self._path.stat(), self._file))
        return False

    async def _accept(self, listener: socket.socket) -> None:
        """One at a time, so that each is counted before the next."""
        loop = asyncio.get_running_loop()
        with listener:
            while True:
                try:
                    connection, _ = await loop.sock_accept(listener)
                    if len(self._http.connections) < MAX_CONNECTIONS:
                        await loop.connect_accepted_socket(self._http, connection)
                        continue
                    with connection, contextlib.suppress(OSError):
                        connection.send(_TOO_MANY)
                    await asyncio.sleep(0.01)
                except OSError as error:
                    log.error("the gateway cannot accept a connection", error=str(error))
                    await asyncio.sleep(1)

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await self._routes.answer(request)
        except Exception as error:
            if not isinstance(error, ConnectionError):
                log.error("the gateway failed on a request", error=type(error).__name__)
            raise


def _listen(path: Path) -> socket.socket:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with contextlib.chdir(path.parent):  # the whole path may not fit a sockaddr
        listener.bind(path.name)
    listener.listen(1024)
    listener.setblocking(False)
    return listener
