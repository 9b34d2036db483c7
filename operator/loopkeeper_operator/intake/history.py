"""Each item's recent starts and closes. A session's journal is deleted with it, and this is not."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping

import structlog

from loopkeeper_api.names import digest, resource_name
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.intake.journal import Journal, JournalEntry
from loopkeeper_operator.intake.shared_map import SharedMap

log = structlog.get_logger()

NAME = "loopkeeper-starts"

KEPT_SECONDS = 8 * 86400  # a delivery can be repeated for three days, and on an Enterprise Server for seven
MAX_BYTES = 700_000  # a ConfigMap holds 1Mi
_GATHER = 0.04  # seconds, so that the write does not slow the start that it notes, and a rush of starts shares one


class History:
    """A key is SECONDS.HASH.RESOURCE, with the time of writing. Its value is a journal of one entry."""

    def __init__(self, shared: SharedMap, clock: Clock) -> None:
        self._shared, self._clock = shared, clock
        self._indexed: Mapping[str, str] = {}
        self._by_resource: dict[str, list[str]] = {}
        self._batch: dict[str, tuple[WorkItem, str]] = {}
        self._writing: asyncio.Task[None] | None = None  # of that batch

    def of(self, item: WorkItem) -> Journal:
        if (data := self._shared.data) is not self._indexed:
            self._indexed, self._by_resource = data, defaultdict(list)
            for key, text in sorted(data.items()):
                self._by_resource[key.rpartition(".")[2]].append(text)
        texts = self._by_resource.get(resource_name(item), ())
        return Journal(tuple(sorted((e for text in texts for e in Journal.parse(text).entries), key=lambda e: e.at)))

    async def refresh(self) -> None:
        await self._shared.reread()

    async def record(self, item: WorkItem, entry: JournalEntry, *, at_once: bool = False) -> None:
        """Never fails: what the event asked for is stored already."""
        if self.of(item).has(entry):
            return
        text = Journal((entry,)).text()
        self._batch[f"{self._clock.time():012.0f}.{digest(text, 6)}.{resource_name(item)}"] = item, text
        self._writing = self._writing or asyncio.create_task(self._write_batch(0 if at_once else _GATHER))
        await asyncio.shield(self._writing)

    async def _write_batch(self, after: float) -> None:
        await asyncio.sleep(after)
        batch, self._batch, self._writing = self._batch, {}, None
        texts = {key: text for key, (_, text) in batch.items()}
        try:
            await self._shared.write(dict.fromkeys(expired(self._shared.data, self._clock.time())) | texts)
        except KubeError as error:
            for item, _ in batch.values():
                log.warning("start.not_noted", work_item=str(item), error=str(error))

    async def prune(self) -> None:
        await self._shared.write(dict.fromkeys(expired(self._shared.data, self._clock.time())))


def expired(data: Mapping[str, str], now: float) -> list[str]:
    """The keys that are too old or too many. Anybody can close an issue, so closes make room before starts do."""
    oldest = f"{now - KEPT_SECONDS:012.0f}"
    gone = [key for key in data if key < oldest]
    sizes = {key: len(key) + len(text) for key, text in data.items() if key >= oldest}
    if (excess := sum(sizes.values()) - MAX_BYTES) > 0:
        for key in sorted(sizes, key=lambda key: (any(e.starts for e in Journal.parse(data[key]).entries), key)):
            gone.append(key)
            if (excess := excess - sizes[key]) <= 0:
                break
    return gone
