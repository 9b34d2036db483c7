"""A TCP proxy in front of the API server, whose connections can be frozen without being closed."""

import contextlib
import socket
import threading
import time


class Proxy:
    def __init__(self, target):
        host, port = target.split(":")
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._thaws = {}  # each open connection, to the time at which it carries replies again

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def freeze(self, seconds, chosen=lambda: True):
        """Requests still get through, so a write can succeed without its writer hearing of it."""
        for client in list(self._thaws):
            if chosen():
                self._thaws[client] = max(self._thaws.get(client, 0), time.monotonic() + seconds)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, client):
        with client, contextlib.suppress(OSError), socket.create_connection(self._target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._thaws[client] = 0
            threading.Thread(target=self._replies, args=(server, client), daemon=True).start()
            try:
                while data := client.recv(65536):
                    server.sendall(data)
            finally:
                del self._thaws[client]
                server.shutdown(socket.SHUT_RDWR)

    def _replies(self, server, client):
        with contextlib.suppress(OSError):
            while True:
                try:
                    data = server.recv(65536)
                except ConnectionError:
                    data = b""
                while time.monotonic() < self._thaws.get(client, 0):
                    time.sleep(0.05)
                if not data:
                    return client.shutdown(socket.SHUT_RDWR)
                client.sendall(data)
        return None
