"""The board's HTTP server."""

import contextlib
import socket
from collections.abc import AsyncIterator
from pathlib import Path

from aiohttp import web

from loopkeeper_cli.board.actions import Actions
from loopkeeper_cli.board.cluster import Cluster
from loopkeeper_cli.board.guard import Guard
from loopkeeper_cli.board.overview import Overview
from loopkeeper_cli.board.records import Records
from loopkeeper_cli.board.session_page import SessionPage
from loopkeeper_cli.board.terminals import Terminals


@contextlib.asynccontextmanager
async def serving(cluster: Cluster, guard: Guard, listener: socket.socket) -> AsyncIterator[None]:
    app = web.Application(middlewares=[guard.check], client_max_size=2**21)
    app.on_response_prepare.append(guard.add_headers)
    pages = SessionPage(cluster)
    for section in (Overview(cluster), pages, Records(cluster, pages), Terminals(cluster, pages), Actions(cluster)):
        app.add_routes(section.routes())
    app.router.add_static("/static", Path(__file__).with_name("static"))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()
