"""The ConfigMap that notes each start until the poller is past it.

A session's journal is deleted with it. Without a note, a late poll would take its label for a new one.
"""

from datetime import datetime

import structlog

from loopkeeper_api.names import resource_name
from loopkeeper_api.runtime.kube import CONFIG_MAPS, Kube, KubeError
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.github.journal import Entry, Journal

log = structlog.get_logger()

NAME = "loopkeeper-starts"


class Starts:
    """A key is SECONDS.RESOURCE, and its value a journal of one entry."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube

    async def note(self, item: WorkItem, start: Entry) -> None:
        """Never fails: the session is stored, and that is what was asked for."""
        key = f"{start.at.timestamp():012.0f}.{resource_name(item)}"
        try:
            await self._kube.patch(CONFIG_MAPS, NAME, {"data": {key: Journal((start,)).text()}})
        except KubeError as error:
            log.warning("start.not_noted", work_item=str(item), error=str(error))

    async def of(self, item: WorkItem) -> list[Entry]:
        notes, suffix = await self._read(), f".{resource_name(item)}"
        return [entry for key, text in notes.items() if key.endswith(suffix) for entry in Journal.parse(text).entries]

    async def forget(self, before: datetime) -> None:
        if old := [key for key in await self._read() if key < f"{before.timestamp():012.0f}"]:
            await self._kube.patch(CONFIG_MAPS, NAME, {"data": dict.fromkeys(old)})

    async def _read(self) -> dict[str, str]:
        """Only the operator reads, and only it may create."""
        if body := await self._kube.get(CONFIG_MAPS, NAME):
            return dict(body.get("data", {}))
        await self._kube.create(CONFIG_MAPS, {"metadata": {"name": NAME}})
        return {}
