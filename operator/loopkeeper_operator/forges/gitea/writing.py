"""Gitea as the forge that reports are written to."""

from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.forges.gitea.client import Gitea
from loopkeeper_operator.forges.gitea.objects import DiffComment, NumberedLabel, Review
from loopkeeper_operator.forges.gitea.source import GiteaSource
from loopkeeper_operator.forges.objects import page_of
from loopkeeper_operator.forges.rest import path_of
from loopkeeper_operator.forges.writing import RestWriter
from loopkeeper_operator.reports.forge import Posted

_AMBER = "#fbca04"


class GiteaWriter(RestWriter):
    def __init__(self, gitea: Gitea, source: GiteaSource, config: LiveConfig) -> None:
        super().__init__(gitea, config)
        self._source = source

    async def label(self, item: WorkItem, name: str, *, on: bool) -> None:
        """Gitea passes over a name that it does not know, and removes a label only by its id."""
        client, path = self._client, f"{path_of(item)}/issues/{item.number}/labels"
        if not on:
            for id in [label.id async for label in client.each(item.owner, path, NumberedLabel) if label.name == name]:
                await client.send(item.owner, "DELETE", f"{path}/{id}")
            return
        labels = await client.create(item.owner, path, {"labels": [name]}, page_of(NumberedLabel))
        if not any(label.name == name for label in labels.root or ()):
            await client.send(item.owner, "POST", f"{path_of(item)}/labels", {"name": name, "color": _AMBER})
            await client.send(item.owner, "POST", path, {"labels": [name]})

    async def _in_thread(self, item: WorkItem, thread: int, query: dict[str, str]) -> list[DiffComment]:
        return (await self._source.reviews(item)).thread(thread)

    async def _reply(self, item: WorkItem, thread: int, body: str) -> Posted:
        """The API has no replies. A review with one comment on the same line joins the thread."""
        reviews = await self._source.reviews(item)
        if not (comments := reviews.thread(thread)) or reviews.has_own_draft:  # which that would publish
            raise Refused(404, "the thread takes no reply")
        path, new, old = comments[0].spot
        reply = {"path": path, "new_position": new, "old_position": old, "body": body}
        review = {"event": "COMMENT", "comments": [reply]}
        made = await self._client.create(item.owner, f"{path_of(item)}/pulls/{item.number}/reviews", review, Review)
        return Posted(id=made.id, url=made.html_url, at=made.submitted_at)
