"""The wire: frames of one byte for the kind, four for the length, and the data. A connection has one request.

run GROUP TERMINAL ROWS COLUMNS DIRECTORY [NAME=VALUE]... -- PROGRAM...   with pipes if TERMINAL is empty
attach TERMINAL ROWS COLUMNS       take a terminal over
terminal TERMINAL SECONDS          its device, once it is there; empty if its end was reported. No name: the latest.
stop GROUP GRACE YOUNGER_THAN      how many processes there were
which PROGRAM PATH
ping
"""

from __future__ import annotations

import _socket
import os

REQUEST, INPUT, END_OF_INPUT, WINDOW = b"Q", b"I", b"Z", b"W"  # going in
OUTPUT, ERRORS, EXIT, ANSWER = b"O", b"E", b"X", b"A"  # coming out. A signal's EXIT is its number, negated.
CHUNK = 2**16
HEADER = 5
_LONGEST = 2**23


def frame(kind: bytes, data: bytes = b"") -> bytes:
    return kind + len(data).to_bytes(HEADER - 1, "big") + data


def request(*words: object) -> bytes:
    return frame(REQUEST, b"\0".join(os.fsencode(str(word)) for word in words))


def receive(descriptor: int) -> tuple[bytes, bytes]:
    """Raises EOFError when the other end has gone, or makes no sense."""
    header = _read(descriptor, HEADER)
    if (length := int.from_bytes(header[1:], "big")) > _LONGEST:
        raise EOFError
    return header[:1], _read(descriptor, length)


def _read(descriptor: int, length: int) -> bytes:
    data = b""
    while len(data) < length:
        if not (part := read_some(descriptor, length - len(data))):
            raise EOFError
        data += part
    return data


def read_some(descriptor: int, most: int = CHUNK) -> bytes:
    """Empty at the end, which a terminal and a socket may report as an error."""
    try:
        return os.read(descriptor, most)
    except OSError:
        return b""


def write(descriptor: int, data: bytes) -> bool:
    """False if the other end has gone."""
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    except OSError:
        return False
    return True


def connect(path: str) -> _socket.socket:
    """By an address that fits a sockaddr. A link in the socket's place is refused."""
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        connection = _socket.socket(_socket.AF_UNIX)
        connection.connect(f"/proc/self/fd/{descriptor}")
        return connection
    finally:
        os.close(descriptor)
