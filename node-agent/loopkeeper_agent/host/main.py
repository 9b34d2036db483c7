"""`loopkeeper-host`: serves the agent over two sockets in the run directory."""

import asyncio
import contextlib
import inspect
import json
import os
import resource
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from asyncinotify import Inotify
from prometheus_client import Counter

from loopkeeper_agent.host import files, processes, protocol, sandboxes, tmux_server
from loopkeeper_agent.host.gateway import GatewayProcess
from loopkeeper_agent.host.watches import Watches
from loopkeeper_api.layout import HOST_SOCKET, RELAY_SOCKET
from loopkeeper_api.runtime.program import run_program
from loopkeeper_api.runtime.settings import required, setting

REQUESTS = Counter("loopkeeper_host_requests", "Requests from the node agent.", ["op", "result"])


def main() -> None:
    run_program(_serve)


async def _serve() -> None:
    run_dir, data_dir = Path(required("RUN_DIR")), Path(required("DATA_DIR"))
    files.make_directories([str(run_dir), str(data_dir)])
    # The tmux server, and so every harness, inherits this process's limits and environment.
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65536), hard))
    for name in list(os.environ):
        if name.startswith(("LOOPKEEPER_", "KUBE", "TMUX")) and name != "LOOPKEEPER_CREDENTIALS_DIR":
            del os.environ[name]
    hello = {"protocol": protocol.VERSION, "dataDir": str(data_dir), "launcher": processes.LAUNCHER}
    with _listen(run_dir, RELAY_SOCKET) as relay, _listen(run_dir, HOST_SOCKET) as requests:
        await asyncio.start_unix_server(partial(_talk, hello, GatewayProcess()), sock=requests, limit=protocol.MAX_LINE)
        await tmux_server.relay(relay, run_dir)


def _listen(directory: Path, name: str) -> socket.socket:
    (directory / name).unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    with contextlib.chdir(directory):  # the whole path may not fit a sockaddr
        listener.bind(name)
    listener.listen()
    listener.setblocking(False)
    return listener


def _credentials() -> list[str]:
    """The names of the variables that a launched program will find set. Never their values."""
    directory = setting("CREDENTIALS_DIR")
    stored = [Path(path).name for path, size in files.glob(directory, "[!.]*") if size] if directory else []
    return [*stored, *(name for name, value in os.environ.items() if value)]


def _off_the_loop_if_synced(write: Callable[..., object], **args: object) -> object:
    """One session's wait for a slow disk must not hold up the others."""
    return asyncio.to_thread(write, **args) if args.get("sync") else write(**args)


async def _talk(
    hello: dict[str, Any], gateway: GatewayProcess, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    def send(message: dict[str, Any]) -> None:
        if not writer.is_closing():
            writer.write(json.dumps(message).encode() + b"\n")

    def changed(topic: str) -> None:
        send({"changed": topic})

    with Inotify() as inotify, contextlib.closing(writer), contextlib.suppress(ConnectionError):
        watches = Watches(inotify, changed)
        operations: dict[str, Callable[..., Any]] = {
            "read": files.read,
            "write": partial(_off_the_loop_if_synced, files.write),
            "append": partial(_off_the_loop_if_synced, files.append),
            "makeDirectories": files.make_directories,
            "glob": files.glob,
            "names": files.names,
            "move": files.move,
            "remove": lambda path: asyncio.to_thread(files.remove, path),
            "watch": watches.watch,
            "which": processes.which,
            "run": processes.run,
            "marked": processes.marked,
            "marks": processes.marks,
            "stop": processes.stop,
            "credentials": _credentials,
            "gateway": gateway.request,
            "askSandbox": sandboxes.ask,
        }

        async def answer(request: dict[str, Any]) -> None:
            try:
                result = operations[request["op"]](**request["args"])
                send({"id": request["id"], "result": await result if inspect.isawaitable(result) else result})
                REQUESTS.labels(request["op"], "ok").inc()
            except (OSError, ValueError, TypeError, KeyError) as error:
                send({"id": request["id"], "error": str(error)})
                REQUESTS.labels(request["op"], "error").inc()

        send(hello)
        gateway.subscribers.add(changed)
        watching = asyncio.create_task(watches.run())
        try:
            while (line := await reader.readline()).endswith(b"\n"):
                # What was asked is finished even if the agent goes away: half a stop would be worse.
                _answering.add(task := asyncio.create_task(answer(json.loads(line))))
                task.add_done_callback(_answering.discard)
        finally:
            gateway.subscribers.remove(changed)
            watching.cancel()
            await asyncio.wait([watching])


_answering: set[asyncio.Task[None]] = set()
