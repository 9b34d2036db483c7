"""Writing reports to a forge, as far as both take the same requests."""

import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime

from loopkeeper_api.forge_config import ForgeConfig
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.session import Cause
from loopkeeper_api.workitem import GITHUB, WorkItem
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.forges import objects
from loopkeeper_operator.forges.rest import SERVER_TIMEOUT, RestClient, path_of
from loopkeeper_operator.intake.phrases import KEY_PREFIX, MARKER
from loopkeeper_operator.reports.forge import Comment, Limits, Place, Posted, Reaction

# Whoever can write a resource can write its annotations.
_HANDLE = re.compile(r"(?:(\w+):)?(\w[\w.-]*)/(?!\.\.?/)([\w.-]+)/(?:issues|pulls)/comments/[0-9]+", re.ASCII)


class RestWriter(ABC):
    timeout: float = SERVER_TIMEOUT

    def __init__(self, client: RestClient, config: LiveConfig) -> None:
        self.name, self.provider = client.name, client.provider
        self._client, self._live = client, config

    @property
    def _config(self) -> ForgeConfig:
        return self._live.current.section(self.provider)

    @property
    def limits(self) -> Limits:
        return Limits(self._config.max_writes_per_minute, self._config.max_writes_per_hour)

    @property
    def needs_input_label(self) -> str:
        return self._config.needs_input_label

    def obstacle(self, item: WorkItem) -> Cause | None:
        config, key = self._config, self.provider
        if item.provider != key:
            only = f"only items on GitHub and Gitea get a comment, and this is {item.provider}"
            return Cause(reason="OtherProvider", message=only)
        if not config.netloc:
            return Cause(reason="OtherProvider", message=f"{key}.host is not set in the config")
        if not config.has(item):
            gitea = self._live.current.gitea
            meant = f"; for Gitea's item, write {gitea.twin_of(item)}" if item.host == gitea.netloc != "" else ""
            other = f"the item is on {item.server[1] or 'no host'}, but {key}.host is {config.netloc}{meant}"
            return Cause(reason="OtherHost", message=other)
        if self._client.credentials is None:
            missing = f"the operator has no {self.name} credentials; {self._client.how_to_set}"
            return Cause(reason="NoCredentials", message=missing)
        return None

    def hears(self, item: WorkItem) -> bool:
        return self._config.lists(item)

    async def comments(self, place: Place, since: datetime | None) -> AsyncIterator[Comment]:
        item, login = place.item, await self._client.login()
        query = {"since": f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"} if since else {}
        if place.thread:
            for said in await self._in_thread(item, place.thread, query):
                yield self._read(said, login)
        path = f"{path_of(item)}/issues/{item.number}/comments"
        async for said in self._client.each(item.owner, path, objects.Comment, **query):
            yield self._read(said, login)

    async def comment(self, place: Place, body: str) -> Posted:
        item = place.item
        if place.thread:
            with contextlib.suppress(Refused):
                return await self._reply(item, place.thread, body)
        path = f"{path_of(item)}/issues/{item.number}/comments"
        return posted(await self._client.create(item.owner, path, {"body": body}, objects.Comment))

    async def read(self, item: WorkItem, id: int) -> str:
        said = await self._client.get(item.owner, f"{path_of(item)}/issues/comments/{id}", objects.Comment)
        return said.body or ""

    async def edit(self, item: WorkItem, id: int, body: str) -> None:
        await self._client.send(item.owner, "PATCH", f"{path_of(item)}/issues/comments/{id}", {"body": body})

    def can_react(self, comment: str) -> bool:
        if not (found := _HANDLE.fullmatch(comment)) or (found[1] or GITHUB) != self.provider:
            return False
        return bool(self._client.credentials) and self._config.covers(found[2], found[3])

    async def react(self, comment: str, reaction: Reaction) -> None:
        path = comment.rpartition(":")[2]
        await self._client.send(path.partition("/")[0], "POST", f"/repos/{path}/reactions", {"content": reaction})

    @abstractmethod
    async def label(self, item: WorkItem, name: str, *, on: bool) -> None: ...

    @abstractmethod
    async def _in_thread(self, item: WorkItem, thread: int, query: dict[str, str]) -> Sequence[objects.Comment]: ...

    @abstractmethod
    async def _reply(self, item: WorkItem, thread: int, body: str) -> Posted:
        """Raises Refused if the thread takes none."""

    def _read(self, said: objects.Comment, login: str | None) -> Comment:
        config, body, author = self._config, said.body or "", said.user or objects.User()
        ours = author.login.lower() == login.lower() if login else author.is_bot
        # An agent may share its account with the operator or with a person. Anybody can copy the marker.
        marked = MARKER in body.splitlines() and (ours or config.authorizes(author.login))
        listed = author.login.lower() in map(str.lower, config.agent_users)
        return Comment(posted(said), body, ours, by_agent=(marked or listed) and KEY_PREFIX not in body)


def posted(said: objects.Comment) -> Posted:
    return Posted(id=said.id, url=said.html_url, at=said.created_at)
