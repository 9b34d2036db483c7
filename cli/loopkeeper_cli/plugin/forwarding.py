"""Embedded mode's stand-in for `kubectl port-forward`: a loopback port that leads to the web terminal's socket."""

import contextlib
import socket
import socketserver
import threading
from collections.abc import Iterator
from pathlib import Path

from loopkeeper_api.web import Door
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local.directory import LOOPBACK, LocalDir


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True


@contextlib.contextmanager
def to_socket(port: int, door: Door, local: LocalDir) -> Iterator[int]:
    """Gives the port that it listens on."""
    path = door.socket(Path(local.choices().run_dir))

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.socket(socket.AF_UNIX) as terminal, contextlib.suppress(OSError):
                terminal.connect(path)
                back = threading.Thread(target=_pump, args=(terminal, self.request), daemon=True)
                back.start()
                _pump(self.request, terminal)
                back.join()

    try:
        server = _Server((LOOPBACK, port), Relay)
    except OSError as error:
        raise Failure(f"cannot listen on port {port}: {error.strerror}; choose another --port, or none") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def _pump(source: socket.socket, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
