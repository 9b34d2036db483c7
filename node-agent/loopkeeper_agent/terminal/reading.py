"""Printing a session's transcript and history as they are on disk, and as they grow."""

import contextlib
import json
import os
import select
import shutil
import sys
from pathlib import Path

from loopkeeper_api.layout import SessionDir

_POLL = 0.1
_RECOGNIZED_BY = 4096  # bytes, which hold several times to the millisecond
_RESET = b"\x1bc"  # between two recordings, each of which began on a fresh screen


def transcript(directory: SessionDir, follow: bool) -> None:
    """First a line with the bytes that are there now. Following ends when the session is killed or deleted."""
    sys.stdout.buffer.write(b"%d\n" % sum(_size(directory.transcript / name) for name in _segments(directory, "")))
    sys.stdout.buffer.flush()
    current, offset = "", 0
    while True:
        last_round = not follow or _is_over(directory)
        for name in _segments(directory, current):
            if name != current:
                if current and name.partition("-")[0] != current.partition("-")[0]:
                    sys.stdout.buffer.write(_RESET)
                current, offset = name, 0
            offset = _copy(directory.transcript / name, offset)
        if last_round or _reader_left():
            return


def history(directory: SessionDir, follow: bool) -> None:
    """The agent trims the file by replacing it. The place to go on from is then found by what was printed last."""
    version, end = None, b""
    while True:
        with contextlib.suppress(FileNotFoundError):
            stat = directory.events.stat()
            if directory.events.is_file() and version != (version := (stat.st_ino, stat.st_size)):
                data = directory.events.read_bytes()
                sys.stdout.buffer.write(data.rpartition(end)[2] if end else data)
                sys.stdout.buffer.flush()
                end = data[-_RECOGNIZED_BY:]
        if not follow or _reader_left():
            return


def _segments(directory: SessionDir, first: str) -> list[str]:
    try:
        return sorted(name for name in os.listdir(directory.transcript) if name[0].isdigit() and name >= first)
    except FileNotFoundError:
        return []


def _size(path: Path) -> int:
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_size if path.is_file() else 0
    return 0


def _copy(path: Path, offset: int) -> int:
    """Returns where to go on. An old segment may be trimmed away at any moment."""
    with contextlib.suppress(FileNotFoundError):
        if path.is_file():
            with path.open("rb") as file:
                file.seek(offset)
                shutil.copyfileobj(file, sys.stdout.buffer)
                offset = file.tell()
    sys.stdout.buffer.flush()
    return offset


def _is_over(directory: SessionDir) -> bool:
    try:
        record = json.loads(directory.record.read_bytes())
        return bool(record["cleared"] and (record["state"] == "killed" or not record["resource"]))
    except (OSError, ValueError, KeyError):
        return False


def _reader_left() -> bool:
    """Waits a moment. No signal tells a program in a pod that its `kubectl exec` has gone, but its input ends."""
    return bool(select.select([sys.stdin], [], [], _POLL)[0]) and not os.read(sys.stdin.fileno(), 4096)
