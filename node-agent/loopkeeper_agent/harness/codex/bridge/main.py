"""The bridge's processes and sockets. When any of the three programs ends, all do."""

import contextlib
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import CONTROL, LAUNCH, STATE, USAGE
from .headless import HeadlessRun
from .own_work import OwnWork
from .questions import Json
from .relay import Relay
from .server import Server
from .websocket import WebSocket

_DIES_WITH_US = ("setpriv", "--pdeathsig", "KILL", "--")
_LOG = "app-server.log"
_LOG_TAIL = 2000
_GRACE = 3.0


class AppServer:
    """Its standard input is its only way in, and it ends when that does."""

    def __init__(self, argv: list[str], log: Path) -> None:
        with log.open("ab") as errors:
            self.process = subprocess.Popen(
                [*_DIES_WITH_US, *argv],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        self._sending = threading.Lock()

    def send(self, line: bytes) -> None:
        with self._sending, contextlib.suppress(BrokenPipeError, ValueError):  # its end is noticed elsewhere
            self.input.write(line + b"\n")
            self.input.flush()

    def kill(self) -> None:
        """Asked politely, it would first finish the turn."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)


class Bridge:
    def __init__(self, directory: Path, program: list[str]) -> None:
        self._directory, self._program = directory, program
        self._launch: Json = json.loads((directory / LAUNCH).read_bytes())
        self._endings: queue.SimpleQueue[tuple[str, int]] = queue.SimpleQueue()  # who ended, and the status
        directory.chmod(0o700)
        # The directory's own path may not fit a sockaddr.
        self._short_path = f"/proc/{os.getpid()}/fd/{os.open(directory, os.O_PATH)}"
        (directory / _LOG).unlink(missing_ok=True)
        self._app = self._start_server()
        self._server = Server(self._app.send, directory / USAGE)
        own_work = OwnWork(Path.cwd(), self._launch["branch"]) if self._launch["edits"] else None
        control = self._listen(CONTROL)
        self._relay = Relay(self._server, own_work, self._publish)
        self._in_thread(lambda: self._serve_agent(control))

    def run(self) -> int:
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: self._endings.put(("signal", -number)))
        self._in_thread(lambda: self._endings.put(("server", self._app.process.wait() or 1)))
        terminal = self._start_terminal() if self._launch["terminal"] else None
        if not terminal:
            self._start_headless()
        who, status = self._endings.get()
        if who == "run":  # it has its rollout to finish
            self._app.input.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._app.process.wait(_GRACE)
        self._app.kill()
        if terminal:
            terminal.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                terminal.wait(_GRACE)
        (self._directory / STATE).unlink(missing_ok=True)
        if who == "server" and status > 0:
            log = (self._directory / _LOG).read_bytes()[-_LOG_TAIL:].decode(errors="replace")
            print(f"\r\ncodex app-server ended:\n{log}".replace("\n", "\r\n"), flush=True)
        return status if status >= 0 else 128 - status

    def _start_server(self) -> AppServer:
        return AppServer([*self._program, *self._launch["server"], "app-server"], self._directory / _LOG)

    def _start_headless(self) -> None:
        run = HeadlessRun(self._server, self._relay, self._launch, lambda status: self._endings.put(("run", status)))
        run.begin(sys.stdin.buffer.read().decode())
        self._in_thread(lambda: self._read_server(run.take))

    def _start_terminal(self) -> subprocess.Popen[bytes]:
        listener = self._listen("terminal.sock")
        address = f"unix://{listener.getsockname()}"
        terminal = subprocess.Popen([*_DIES_WITH_US, *self._program, "--remote", address, *self._launch["terminal"]])
        self._in_thread(lambda: self._endings.put(("terminal", terminal.wait())))
        self._in_thread(lambda: self._serve_terminal(listener))
        return terminal

    def _serve_terminal(self, listener: socket.socket) -> None:
        client = WebSocket(listener.accept()[0])
        client.accept()
        self._in_thread(lambda: self._serve_pickers(listener))

        def show(message: Json | None) -> None:
            if message:
                client.send(json.dumps(message).encode())

        self._in_thread(lambda: self._read_server(show))
        for data in client.messages():
            if self._relay.from_client(message := json.loads(data)):
                self._pass_on(message)

    def _pass_on(self, message: Json) -> None:
        """The terminal interface would start a thread with its own default permissions, and resume one with its old."""

        def with_permissions(permissions: Json, _: object) -> None:
            self._app.send(json.dumps(message | {"params": params | permissions}).encode())

        method, params = message.get("method"), message.get("params") or {}
        starts = method == "thread/start" and not params.get("ephemeral")
        if starts or (method == "thread/resume" and params["threadId"] not in self._server.threads):
            self._server.configured(with_permissions)
        else:
            self._app.send(json.dumps(message).encode())

    def _serve_pickers(self, listener: socket.socket) -> None:
        """The list of conversations that /resume shows has a connection of its own, and so gets a server."""
        while True:
            client, app = WebSocket(listener.accept()[0]), self._start_server()
            client.accept()
            self._in_thread(partial(_pass_lines, app, client))
            for data in client.messages():
                app.send(data)
            app.kill()
            app.process.wait()

    def _read_server(self, take: Callable[[Json | None], object]) -> None:
        for line in self._app.output:
            if line.startswith(b"{") and line.endswith(b"\n"):  # a wrapper in `command` may print something
                take(self._relay.from_server(json.loads(line)))

    def _serve_agent(self, listener: socket.socket) -> None:
        while True:
            with listener.accept()[0] as connection, contextlib.suppress(ConnectionError):
                if line := connection.makefile("rb").readline():
                    connection.sendall(json.dumps(self._relay.obey(json.loads(line))).encode())

    def _publish(self, state: Json) -> None:
        draft = self._directory / f".{STATE}"
        draft.write_text(json.dumps(state))
        draft.replace(self._directory / STATE)

    def _listen(self, name: str) -> socket.socket:
        (self._directory / name).unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(f"{self._short_path}/{name}")
        listener.listen()
        return listener

    def _in_thread(self, job: Callable[[], object]) -> None:
        def guarded() -> None:
            try:
                job()
            except ConnectionError:
                pass  # the terminal interface has died, which is noticed elsewhere
            except Exception:
                sys.excepthook(*sys.exc_info())
                self._endings.put(("bridge", 1))

        threading.Thread(target=guarded, daemon=True).start()


def _pass_lines(app: AppServer, client: WebSocket) -> None:
    for line in app.output:
        client.send(line.rstrip())


def main(directory: str, *program: str) -> None:
    os._exit(Bridge(Path(directory), list(program)).run())  # an orderly exit would wait for the threads' files
