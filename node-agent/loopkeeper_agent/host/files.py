"""Reading and writing the session directories."""

import base64
import contextlib
import os
import shutil
from pathlib import Path

_MAX_READ = 2**22


def read(path: str, offset: int, limit: int) -> dict[str, object] | None:
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(offset)
            return {"size": size, "data": base64.b64encode(file.read(min(limit, _MAX_READ))).decode()}
    except FileNotFoundError:
        return None


def write(path: str, text: str) -> None:
    """Replace the file, all or nothing."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.new")
    draft.write_bytes(text.encode())
    draft.replace(target)


def append(path: str, text: str) -> None:
    """Add to the file, all or nothing: a full disk leaves no half line."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "ab", buffering=0) as file:
        size, data = file.tell(), text.encode()
        try:
            while data:
                data = data[file.write(data) :]
        except OSError:
            file.truncate(size)
            raise


def make_directories(paths: list[str]) -> None:
    for path in paths:
        os.makedirs(path, mode=0o700, exist_ok=True)


def glob(path: str, pattern: str) -> list[tuple[str, int]]:
    """Paths with their sizes, in order."""
    found = []
    for match in sorted(Path(path).glob(pattern)):
        with contextlib.suppress(FileNotFoundError):
            found.append((str(match), match.stat().st_size))
    return found


def names(path: str) -> list[str]:
    """What a directory holds, in order. For thousands of entries it is far cheaper than `glob`."""
    try:
        return sorted(os.listdir(path))
    except FileNotFoundError:
        return []


def move(path: str, to: str) -> None:
    os.replace(path, to)


def remove(path: str) -> None:
    target = Path(path)
    if target.is_dir() and not target.is_symlink():
        for directory, _, _ in os.walk(target):
            os.chmod(directory, 0o700)  # Go's module cache, for one, is read-only
        shutil.rmtree(target)
    else:
        target.unlink(missing_ok=True)
