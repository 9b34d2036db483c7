"""Reading and writing the session directories."""

import base64
import contextlib
import os
from pathlib import Path

from loopkeeper_agent.host import guarded

_MAX_READ = 2**22


def read(path: str, offset: int, limit: int) -> dict[str, object] | None:
    """Whatever a sandbox has put in a file's place counts as no file."""
    untrusted = bool(guarded.split(path))
    opener = guarded.open_plain if untrusted else None
    with (
        contextlib.suppress(OSError if untrusted else FileNotFoundError),
        guarded.pinned(path) as source,
        open(source, "rb", opener=opener) as file,
    ):
        file.seek(offset)
        data = base64.b64encode(file.read(min(limit, _MAX_READ))).decode()
        return {"size": os.fstat(file.fileno()).st_size, "data": data, "untrusted": untrusted}
    return None


def write(path: str, text: str, sync: bool = False) -> None:
    """Replace the file, all or nothing; with `sync` also through a power cut."""
    with guarded.pinned(path, make=True) as target:
        draft = target.with_name(f".{target.name}.new")
        with open(draft, "wb", opener=guarded.open_plain if guarded.split(path) else None) as file:
            file.write(text.encode())
            if sync:
                file.flush()
                os.fdatasync(file)
        draft.replace(target)
        if sync:
            _sync_directory(target.parent)


def append(path: str, text: str, sync: bool = False) -> None:
    """Add to the file, all or nothing: a full disk leaves no half line."""
    opener = guarded.open_plain if guarded.split(path) else None
    with guarded.pinned(path, make=True) as target, open(target, "ab", buffering=0, opener=opener) as file:
        size, data = file.tell(), text.encode()
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            file.truncate(size)
            raise
        if sync:
            os.fdatasync(file)
        if sync and not size:
            _sync_directory(target.parent)


def _sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_directories(paths: list[str]) -> None:
    for path in paths:
        if below := guarded.split(path):
            with guarded.directory(*below, make=True):
                continue
        os.makedirs(path, mode=0o700, exist_ok=True)


def glob(path: str, pattern: str) -> list[tuple[str, int]]:
    """Paths with their sizes, in order."""
    if below := guarded.split(path):
        return guarded.glob(*below, pattern)
    found = []
    for match in sorted(Path(path).glob(pattern)):
        with contextlib.suppress(FileNotFoundError):
            found.append((str(match), match.stat().st_size))
    return found


def names(path: str) -> list[str]:
    """What a directory holds, in order. For thousands of entries it is far cheaper than `glob`."""
    if below := guarded.split(path):
        return guarded.names(*below)
    try:
        return sorted(os.listdir(path))
    except FileNotFoundError:
        return []


def move(path: str, to: str) -> None:
    with guarded.pinned(path) as source, guarded.pinned(to) as target:
        os.replace(source, target)


def remove(path: str) -> None:
    with contextlib.ExitStack() as stack:
        try:
            target = stack.enter_context(guarded.pinned(path))
        except (FileNotFoundError, NotADirectoryError):
            return
        guarded.remove(target)
