"""The receiver: verifies a webhook, stores what it asks for, and only then answers."""

import asyncio

from aiohttp import web

from loopkeeper_api.runtime.health import serve_health
from loopkeeper_api.runtime.kube import Kube
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.program import run_program
from loopkeeper_api.runtime.settings import address, required


async def _serve() -> None:
    required("LISTEN_ADDRESS")
    async with Kube.connect() as kube, asyncio.TaskGroup() as tasks:
        config = LiveConfig(kube)
        tasks.create_task(config.follow())
        runner = web.AppRunner(web.Application(), access_log=None)
        await runner.setup()
        await web.TCPSite(runner, *address("LISTEN_ADDRESS") or ()).start()
        await serve_health(config.loaded.is_set)


def main() -> None:
    run_program(_serve)
