"""GitHub as the forge that reports are written to."""

from urllib.parse import quote

from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.forges.github.objects import Comment
from loopkeeper_operator.forges.rest import path_of
from loopkeeper_operator.forges.writing import RestWriter, posted
from loopkeeper_operator.reports.forge import Posted


class GitHubWriter(RestWriter):
    async def label(self, item: WorkItem, name: str, *, on: bool) -> None:
        path = f"{path_of(item)}/issues/{item.number}/labels"
        if on:
            await self._client.send(item.owner, "POST", path, {"labels": [name]})
            return
        try:
            await self._client.send(item.owner, "DELETE", f"{path}/{quote(name, safe='')}")
        except Refused as error:
            if error.status != 404:  # a person has removed it
                raise

    async def _in_thread(self, item: WorkItem, thread: int, query: dict[str, str]) -> list[Comment]:
        comments = self._client.each(item.owner, f"{path_of(item)}/pulls/{item.number}/comments", Comment, **query)
        return [said async for said in comments if said.in_reply_to_id == thread]

    async def _reply(self, item: WorkItem, thread: int, body: str) -> Posted:
        path = f"{path_of(item)}/pulls/{item.number}/comments/{thread}/replies"
        return posted(await self._client.create(item.owner, path, {"body": body}, Comment))
