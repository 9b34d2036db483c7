"""GitHub as the forge that reports are written to."""

import re
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from urllib.parse import quote

from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.session import Cause
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.forges.github import objects
from loopkeeper_operator.forges.github.client import SERVER_TIMEOUT, GitHub
from loopkeeper_operator.forges.github.credentials import HOW_TO_SET
from loopkeeper_operator.intake.phrases import KEY_PREFIX, MARKER
from loopkeeper_operator.reports.forge import Comment, Limits, Place, Posted, Reaction

# Whoever can write a resource can write its annotations.
_COMMENT_PATH = re.compile(r"(\w[\w.-]*)/(?!\.\.?/)([\w.-]+)/(?:issues|pulls)/comments/[0-9]+", re.ASCII)


class GitHubWriter:
    name = "GitHub"
    timeout: float = SERVER_TIMEOUT

    def __init__(self, github: GitHub, config: LiveConfig) -> None:
        self._github, self._config = github, config

    @property
    def limits(self) -> Limits:
        config = self._config.current.github
        return Limits(config.max_writes_per_minute, config.max_writes_per_hour)

    @property
    def needs_input_label(self) -> str:
        return self._config.current.github.needs_input_label

    def obstacle(self, item: WorkItem) -> Cause | None:
        host = self._config.current.github.host
        if item.github_host is None:
            return Cause(
                reason="OtherProvider", message=f"only GitHub items get a comment, and this is {item.provider}"
            )
        if item.github_host != host:
            return Cause(reason="OtherHost", message=f"the item is on {item.github_host}, but github.host is {host}")
        if self._github.credentials is None:
            return Cause(reason="NoCredentials", message=f"the operator has no GitHub credentials; {HOW_TO_SET}")
        return None

    def hears(self, item: WorkItem) -> bool:
        config = self._config.current.github
        return item.github_host == config.host and config.covers(item.owner, item.repo)

    async def comments(self, place: Place, since: datetime | None) -> AsyncIterator[Comment]:
        item, login = place.item, await self._github.login()
        query = {"since": f"{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"} if since else {}
        for section in ("pulls", "issues") if place.thread else ("issues",):
            path = f"{_repository(item)}/{section}/{item.number}/comments"
            async for page in self._github.lists(item.owner, path, objects.Comment, **query):
                for said in page:
                    if section == "issues" or said.in_reply_to_id == place.thread:
                        yield self._read(said, login)

    async def comment(self, place: Place, body: str) -> Posted:
        item = place.item
        path = (
            f"pulls/{item.number}/comments/{place.thread}/replies" if place.thread else f"issues/{item.number}/comments"
        )
        try:
            said = await self._github.create(item.owner, f"{_repository(item)}/{path}", {"body": body}, objects.Comment)
        except Refused:
            if not place.thread:
                raise
            return await self.comment(Place(item), body)
        return _posted(said)

    async def read(self, item: WorkItem, id: int) -> str:
        said = await self._github.get(item.owner, f"{_repository(item)}/issues/comments/{id}", objects.Comment)
        return said.body or ""

    async def edit(self, item: WorkItem, id: int, body: str) -> None:
        await self._github.send(item.owner, "PATCH", f"{_repository(item)}/issues/comments/{id}", {"body": body})

    def can_react(self, comment: str) -> bool:
        found = _COMMENT_PATH.fullmatch(comment)
        return bool(found and self._github.credentials and self._config.current.github.covers(found[1], found[2]))

    async def react(self, comment: str, reaction: Reaction) -> None:
        await self._github.send(comment.partition("/")[0], "POST", f"/repos/{comment}/reactions", {"content": reaction})

    async def label(self, item: WorkItem, name: str, *, on: bool) -> None:
        path = f"{_repository(item)}/issues/{item.number}/labels"
        if on:
            await self._github.send(item.owner, "POST", path, {"labels": [name]})
            return
        try:
            await self._github.send(item.owner, "DELETE", f"{path}/{quote(name, safe='')}")
        except Refused as error:
            if error.status != 404:  # a person has removed it
                raise

    def _read(self, said: objects.Comment, login: str | None) -> Comment:
        config, body, author = self._config.current.github, said.body or "", said.user or objects.User()
        ours = author.login.lower() == login.lower() if login else author.is_bot
        # An agent may share its account with the operator or with a person. Anybody can copy the marker.
        marked = MARKER in body.splitlines() and (ours or config.authorizes(author.login))
        listed = author.login.lower() in map(str.lower, config.agent_users)
        return Comment(_posted(said), body, ours, by_agent=(marked or listed) and KEY_PREFIX not in body)


def _repository(item: WorkItem) -> str:
    return f"/repos/{item.owner}/{item.repo}"


def _posted(said: objects.Comment) -> Posted:
    return Posted(id=said.id, url=said.html_url, at=said.created_at)
