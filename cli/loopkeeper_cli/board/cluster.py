"""What the board knows of the release: its sessions, its config and nodes, and what the user may do there."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from loopkeeper_api.config import Config
from loopkeeper_api.labels import GROUP
from loopkeeper_api.message import Message
from loopkeeper_api.session import Session
from loopkeeper_cli.board import markup
from loopkeeper_cli.board.feed import Feed
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.plugin.kubectl import MESSAGES, SESSIONS, Kubectl
from loopkeeper_cli.plugin.nodes import Node
from loopkeeper_cli.plugin.release import Release

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_FRESH_FOR = 5.0


class Rights(NamedTuple):
    """Kubernetes has the last word on each request. These decide what a page offers, and they hold --read-only."""

    start: bool = False
    change: bool = False
    send: bool = False
    read_nodes: bool = False
    type: bool = False


class Cluster:
    def __init__(self, kubectl: Kubectl, node: str | None, *, read_only: bool) -> None:
        self.kubectl, self.node, self.read_only = kubectl, node, read_only
        self.sessions = Feed(kubectl, SESSIONS, Session)
        self.may = Rights()
        self.config: Config | None = None  # None while it is not valid
        self.nodes: dict[str, Node] = {}
        self._refreshing: asyncio.Task[None] | None = None
        self._refreshed_at = 0.0

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        await self.sessions.load()
        self.may, _ = await asyncio.gather(self._rights(), asyncio.to_thread(self._read_release))
        try:
            yield
        finally:
            if self._refreshing:
                self._refreshing.cancel()

    @property
    def terminals(self) -> bool:
        return not self.config or self.config.web_terminal.enabled

    @property
    def hubs(self) -> list[str]:
        """The nodes whose list of terminals can be opened. It takes keys to pick from one."""
        offered = self.terminals and self.may.type
        return sorted(name for name in self.nodes if offered and self.node in (None, name))

    def messages(self, selector: str) -> Feed[Message]:
        return Feed(self.kubectl, MESSAGES, Message, selector)

    def refresh(self) -> "asyncio.Task[None]":
        """The config and the nodes are not watched: they are read again, in the background, when a page opens."""
        if not self._refreshing or (self._refreshing.done() and time.monotonic() > self._refreshed_at + _FRESH_FOR):
            self._refreshing = asyncio.create_task(self._refresh())
        return self._refreshing

    async def _refresh(self) -> None:
        if time.monotonic() > self._refreshed_at + _FRESH_FOR:
            with contextlib.suppress(Failure):  # the sessions' watch says what is wrong
                await asyncio.to_thread(self._read_release)
            self.sessions.tell()

    def _read_release(self) -> None:
        release = Release(self.kubectl)
        self.nodes = {node.name: node for node in release.nodes}
        try:
            self.config = release.config()
            markup.link_to(self.config.gitea)
        except Failure:
            if not release.nodes:
                raise
            self.config = None
        self._refreshed_at = time.monotonic()

    async def _rights(self) -> Rights:
        start, change, send, enter = await asyncio.gather(
            self._allowed(verb="create", group=GROUP, resource=SESSIONS),
            self._allowed(verb="patch", group=GROUP, resource=SESSIONS),
            self._allowed(verb="create", group=GROUP, resource=MESSAGES),
            self._allowed(verb="create", resource="pods", subresource="exec"),
        )
        return Rights(read_nodes=enter) if self.read_only else Rights(start, change, send, enter, enter)

    async def _allowed(self, **attributes: str) -> bool:
        spec = {"resourceAttributes": attributes | {"namespace": self.kubectl.namespace}}
        review = json.dumps({"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": spec})
        answer = await asyncio.to_thread(self.kubectl.run, "create", "--raw", _REVIEWS, "-f-", input=review.encode())
        return bool(json.loads(answer)["status"]["allowed"])
