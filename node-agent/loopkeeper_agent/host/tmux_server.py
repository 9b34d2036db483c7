"""Starting the tmux server, and handing control-mode connections to it."""

import asyncio
import contextlib
import socket
import subprocess
from pathlib import Path

import structlog

from loopkeeper_api.layout import tmux_socket

log = structlog.get_logger()

CONTROL_SESSION = "_loopkeeper"
_NOTE = "echo This session belongs to the loopkeeper agent. Ctrl-b s lists the others.; exec sleep infinity"


async def relay(listener: socket.socket, run_dir: Path) -> None:
    """Make each connection the standard input and output of a tmux client, which starts the server if need be."""
    client: asyncio.subprocess.Process | None = None
    while True:
        connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        # A client whose agent died before it had read a reply never exits, and would keep the server from exiting.
        if client:
            with contextlib.suppress(ProcessLookupError):
                client.kill()
        with connection:
            connection.setblocking(True)
            path = tmux_socket(run_dir)
            path.parent.mkdir(mode=0o700, exist_ok=True)
            client = await asyncio.create_subprocess_exec(
                *("setpriv", "--pdeathsig", "KILL", "--"),  # the next helper would not know it; the server lives on
                *("tmux", "-u", "-f", "/dev/null", "-S", path, "-C"),
                # Without ignore-size: tmux honours a watcher's only while some client lacks it.
                *("new-session", "-A", "-s", CONTROL_SESSION, "-f", "no-output", "sh", "-c", _NOTE),
                stdin=connection.fileno(),
                stdout=connection.fileno(),
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
        log.info("relay.opened")
