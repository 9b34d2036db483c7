"""The probes."""

import asyncio
from collections.abc import Callable

from aiohttp import web

from loopkeeper_api.runtime.settings import address, on_both_families


async def serve_health(ready: Callable[[], bool]) -> None:
    """Serve /healthz and /readyz at LOOPKEEPER_HEALTH_ADDRESS, if that is set, until cancelled."""

    async def probe(request: web.Request) -> web.Response:
        if request.path == "/healthz" or ready():
            return web.Response(text="ok\n")
        return web.Response(status=503, text="not ready\n")

    app = web.Application()
    app.add_routes([web.get("/healthz", probe), web.get("/readyz", probe)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        if listen := address("HEALTH_ADDRESS"):
            await web.TCPSite(runner, on_both_families(listen[0]), listen[1]).start()
        await asyncio.Future()
    finally:
        await runner.cleanup()
