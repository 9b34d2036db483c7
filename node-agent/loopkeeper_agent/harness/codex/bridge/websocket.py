"""The server's end of a WebSocket (RFC 6455), as far as Codex uses one: text messages and pings."""

import binascii
import hashlib
import socket
import threading
from collections.abc import Iterator

_ACCEPT_SALT = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_TEXT, _CLOSE, _PING, _PONG = 1, 8, 9, 10
_FINAL = 0x80
_LENGTH_BYTES = {126: 2, 127: 8}


class WebSocket:
    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._input = connection, connection.makefile("rb")
        self._sending = threading.Lock()

    def accept(self) -> None:
        key = b""
        while line := self._input.readline().strip():
            name, _, value = line.partition(b":")
            if name.lower() == b"sec-websocket-key":
                key = value.strip()
        proof = binascii.b2a_base64(hashlib.sha1(key + _ACCEPT_SALT, usedforsecurity=False).digest(), newline=False)
        self._connection.sendall(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: %s\r\n\r\n" % proof
        )

    def messages(self) -> Iterator[bytes]:
        """Until the client closes the connection or dies."""
        parts = []
        while len(head := self._input.read(2)) == 2:
            kind, size = head[0] & 0x0F, head[1] & 0x7F
            if size in _LENGTH_BYTES:
                size = int.from_bytes(self._input.read(_LENGTH_BYTES[size]))
            mask, masked = self._input.read(4), self._input.read(size)
            if kind == _CLOSE or len(masked) < size:
                return
            data = (int.from_bytes(masked) ^ int.from_bytes((mask * (size // 4 + 1))[:size])).to_bytes(size)
            if kind == _PING:
                self.send(data, _PONG)
            elif kind != _PONG:
                parts.append(data)
                if head[0] & _FINAL:
                    yield b"".join(parts)
                    parts.clear()

    def send(self, data: bytes, kind: int = _TEXT) -> None:
        size = len(data)
        code = size if size < 126 else 126 if size < 2**16 else 127
        length = size.to_bytes(_LENGTH_BYTES[code]) if code in _LENGTH_BYTES else b""
        with self._sending:
            self._connection.sendall(bytes([_FINAL | kind, code]) + length + data)
