"""The web terminal: two ttyd servers, one of which takes no input, for as long as the config enables them."""

import asyncio
import contextlib
import json
import subprocess
import sys

import structlog
from prometheus_client import Gauge

from loopkeeper_agent.terminal import doors
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.program import until_one_ends
from loopkeeper_api.web import STEER, WATCH, Door

log = structlog.get_logger()

SERVING = Gauge("loopkeeper_web_terminal_servers", "How many of the web terminal's two ttyd servers run.")

_RETRY = 3.0
_CLIENT = {"titleFixed": "loopkeeper", "disableLeaveAlert": "true", "theme": json.dumps({"background": "#1c1c1c"})}


async def serve() -> None:
    config = LiveConfig(None)
    await until_one_ends(config.follow(), _follow(config))


async def _follow(config: LiveConfig) -> None:
    changed = asyncio.Event()
    config.listeners.append(changed.set)

    async def until_enabled_is(wanted: bool) -> None:
        while config.current.web_terminal.enabled != wanted:
            changed.clear()
            await changed.wait()

    while True:
        await until_enabled_is(True)
        await until_one_ends(until_enabled_is(False), _keep_running(STEER), _keep_running(WATCH))


async def _keep_running(door: Door) -> None:
    while True:
        try:
            server = await asyncio.create_subprocess_exec(*_command(door), stdin=subprocess.DEVNULL)
        except OSError as error:
            log.error("web.failed", error=f"cannot start ttyd: {error}")
        else:
            log.info("web.started", door=door.name)
            try:
                with SERVING.track_inprogress():
                    log.error("web.failed", error=f"ttyd ended with status {await server.wait()}")
            finally:
                with contextlib.suppress(ProcessLookupError):
                    server.kill()
                await server.wait()
        await asyncio.sleep(_RETRY)


def _command(door: Door) -> list[str]:
    address = doors.address(door)
    listen = [address] if isinstance(address, str) else [address[0], "--port", str(address[1])]
    return [
        *("setpriv", "--pdeathsig", "KILL", "--"),  # one that outlived us could never be switched off
        *("ttyd", "--interface", *listen, "--check-origin", "--url-arg", "--debug", "1"),
        *(["--writable"] if door is STEER else []),
        *(word for option in _CLIENT.items() for word in ("--client-option", "=".join(option))),
        *("--", sys.argv[0], door.name, "--"),
    ]
