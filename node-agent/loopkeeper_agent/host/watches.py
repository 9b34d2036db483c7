"""Telling the agent when a directory changes, so that it need not poll."""

import asyncio
import contextlib
import os
from collections.abc import Callable

from asyncinotify import Inotify, Mask, Watch

from loopkeeper_agent.host import guarded

_NEW_FILES = Mask.CREATE | Mask.MOVED_TO
_ALL_WRITES = _NEW_FILES | Mask.MODIFY | Mask.DELETE
_GATHER = 0.01  # a burst of writes is one notice


class Watches:
    """One agent connection's watches. A topic is the agent's own word for a set of directories."""

    def __init__(self, inotify: Inotify, notify: Callable[[str], None]) -> None:
        self._inotify, self._notify = inotify, notify
        self._topics: dict[Watch, str] = {}
        self._watches: dict[str, list[Watch]] = {}
        self._gathering: set[str] = set()

    def watch(self, topic: str, paths: list[str], writes: bool) -> None:
        """Replace the topic's directories, making those that are missing."""
        for old in self._watches.pop(topic, []):
            if self._topics.pop(old, None):
                with contextlib.suppress(OSError):  # its directory is gone
                    self._inotify.rm_watch(old)
        for path in paths:
            if below := guarded.split(path):  # a sandbox that is in the way only delays its own news
                with contextlib.suppress(OSError), guarded.directory(*below, make=True) as opened:
                    self._add(topic, f"/proc/self/fd/{opened}", writes)
            else:
                os.makedirs(path, mode=0o700, exist_ok=True)
                self._add(topic, path, writes)

    def _add(self, topic: str, path: str, writes: bool) -> None:
        new = self._inotify.add_watch(path, _ALL_WRITES if writes else _NEW_FILES)
        self._topics[new] = topic
        self._watches.setdefault(topic, []).append(new)

    async def run(self) -> None:
        async for event in self._inotify:
            topic = self._topics.get(event.watch) if event.watch else None
            if topic and topic not in self._gathering:
                self._gathering.add(topic)
                asyncio.get_running_loop().call_later(_GATHER, self._flush, topic)

    def _flush(self, topic: str) -> None:
        self._gathering.remove(topic)
        self._notify(topic)
