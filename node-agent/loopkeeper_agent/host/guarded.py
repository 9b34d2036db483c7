"""Reaching what a sandbox can write, without following a link that it has put there.

Each step down is taken from an open directory, so a link that is swapped in meanwhile leads nowhere either.
"""

import contextlib
import itertools
import os
import stat
import uuid
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from loopkeeper_api.layout import SESSIONS, SessionDir

MOST_ENTRIES = 20_000  # that one listing looks at, or a sandbox could keep the host from serving the others
_MOST_NAME_BYTES = 2**21
_DEEPEST = 12
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def split(path: str) -> tuple[Path, tuple[str, ...]] | None:
    """A directory that a sandbox mounts for writing, and the way from there. None if the path is in none."""
    parts = Path(path).parts
    for index, part in enumerate(parts[:-2]):
        if part == SESSIONS and (session := SessionDir(Path(*parts[: index + 2]))).sandbox.is_dir():
            top = Path(*parts[: index + 3])
            if top not in session.writable:
                return None
            if ".." in parts[index:]:
                raise PermissionError(f"{path} leads out of the sandbox")
            return top, parts[index + 3 :]
    return None


@contextlib.contextmanager
def directory(top: Path, way: Sequence[str], *, make: bool = False) -> Iterator[int]:
    if make:
        os.makedirs(top, mode=0o700, exist_ok=True)
    current = os.open(top, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for depth, name in enumerate(way, 1):
            if make:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=current)
            try:
                above, current = current, os.open(name, _DIRECTORY, dir_fd=current)
            except NotADirectoryError:
                where = top.joinpath(*way[:depth])
                raise NotADirectoryError(f"{where} is a link or a file, and must be a directory; remove it") from None
            os.close(above)
        yield current
    finally:
        os.close(current)


@contextlib.contextmanager
def pinned(path: str, *, make: bool = False) -> Iterator[Path]:
    """The same file, by a path whose directory no sandbox can swap. The file itself may still be a link."""
    if not (found := split(path)) or not found[1]:
        if make:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        yield Path(path)
        return
    top, (*way, name) = found
    with directory(top, way, make=make) as parent:
        yield Path(f"/proc/self/fd/{parent}", name)


def open_plain(path: str | Path, flags: int) -> int:
    """An opener that takes only a plain file, and does not wait at a named pipe."""
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise PermissionError(f"{Path(path).name} is not a plain file")
    return descriptor


def names(top: Path, way: Sequence[str]) -> list[str]:
    with contextlib.suppress(OSError), directory(top, way) as opened, os.scandir(opened) as entries:
        return sorted(entry.name for entry in itertools.islice(entries, MOST_ENTRIES))
    return []


def glob(top: Path, way: Sequence[str], pattern: str) -> list[tuple[str, int]]:
    """As Path.glob, with sizes. A link is a file like any other."""
    found: dict[Path, int] = {}
    entries_left, bytes_left = MOST_ENTRIES, _MOST_NAME_BYTES

    def search(opened: int, at: Path, parts: Sequence[str], depth: int) -> None:
        nonlocal entries_left, bytes_left
        with os.scandir(opened) as listing:
            entries = list(itertools.islice(listing, entries_left))
        entries_left -= len(entries)
        any_depth = parts[0] == "**"
        wanted, *rest = parts[any_depth:]
        for entry in entries:
            with contextlib.suppress(OSError):
                matches = fnmatchcase(entry.name, wanted)
                if matches and not rest and (bytes_left := bytes_left - len(str(at / entry.name))) > 0:
                    found[at / entry.name] = entry.stat(follow_symlinks=False).st_size
                further = parts if any_depth else rest if matches else []
                if further and depth < _DEEPEST and entry.is_dir(follow_symlinks=False):
                    below = os.open(entry.name, _DIRECTORY, dir_fd=opened)
                    try:
                        search(below, at / entry.name, further, depth + 1)
                    finally:
                        os.close(below)

    with contextlib.suppress(OSError), directory(top, way) as opened:
        search(opened, top.joinpath(*way), pattern.split("/"), 0)
    return [(str(path), size) for path, size in sorted(found.items())]


def remove(path: Path) -> None:
    """A file, a link or a tree of any depth: each directory is moved to the top before it is emptied."""
    if _unlinked(path):
        return
    with _unlocked(path) as top:
        waiting = os.listdir(top)
        while waiting:
            if _unlinked(current := top / waiting.pop()):
                continue
            with _unlocked(current) as inner:
                for name in os.listdir(inner):
                    if not _unlinked(inner / name):
                        with _unlocked(inner / name):
                            waiting.append(uuid.uuid4().hex)
                            os.rename(inner / name, top / waiting[-1])
            current.rmdir()
    path.rmdir()


def _unlinked(path: Path) -> bool:
    try:
        path.unlink(missing_ok=True)
    except (IsADirectoryError, PermissionError):
        if path.is_symlink() or not path.is_dir():
            raise
        return False
    return True


@contextlib.contextmanager
def _unlocked(path: Path) -> Iterator[Path]:
    """Go's module cache, for one, is read-only."""
    descriptor = os.open(path, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        (opened := Path(f"/proc/self/fd/{descriptor}")).chmod(0o700)
        yield opened
    finally:
        os.close(descriptor)
