"""Having the host report writes in a session's directory."""

from collections.abc import Sequence
from pathlib import Path

from loopkeeper_agent.harness.base import Place

TRANSCRIPT_TOPIC = "transcript "  # before the item's name. The name alone is the topic of all other writes.


class Watches:
    def __init__(self, place: Place) -> None:
        self._host, self._dir, self._item = place.host, place.dir, place.dir.root.name
        self._watched: object = None

    async def follow(self, directories: Sequence[Path]) -> None:
        """New transcript segments, and any write in these."""
        if self._watched != (wanted := (self._host.connection, list(directories))):
            await self._host.watch(TRANSCRIPT_TOPIC + self._item, [self._dir.transcript], writes=False)
            if directories:
                await self._host.watch(self._item, directories, writes=True)
            self._watched = wanted

    async def stop(self) -> None:
        if self._watched:
            for topic in (self._item, TRANSCRIPT_TOPIC + self._item):
                await self._host.watch(topic, [], writes=False)
            self._watched = None
