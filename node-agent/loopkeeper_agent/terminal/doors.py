"""Reaching this node's ttyd servers from beside them."""

import contextlib
import os
import socket
import sys
import threading
import time
from pathlib import Path

from loopkeeper_api.runtime.settings import required, setting
from loopkeeper_api.web import Door

_PATIENCE = 5.0


def address(door: Door) -> str | tuple[str, int]:
    return door.address(Path(required("RUN_DIR")), embedded=bool(setting("LOCAL_DIR")))


def is_listening(door: Door) -> bool:
    if connection := _connect(door):
        connection.close()
    return bool(connection)


def join(door: Door) -> None:
    """Passes bytes both ways until either side ends."""
    deadline = time.monotonic() + _PATIENCE
    while not (connection := _connect(door)):
        if time.monotonic() > deadline:
            sys.exit("its web terminal does not run; after a change of the config, that can take a minute")
        time.sleep(0.1)
    threading.Thread(target=_send_input, args=(connection,), daemon=True).start()
    while data := connection.recv(2**16):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def _send_input(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, 2**16):
            connection.sendall(data)
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _connect(door: Door) -> socket.socket | None:
    where = address(door)
    connection = socket.socket(socket.AF_UNIX if isinstance(where, str) else socket.AF_INET)
    if connection.connect_ex(where):
        connection.close()
        return None
    if not isinstance(where, str):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # a key is a packet
    return connection
