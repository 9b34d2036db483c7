"""The tabs that show what a session's node has stored: its diff, its transcript and its history."""

import asyncio
import secrets
from collections.abc import Iterator
from itertools import islice

from aiohttp import web
from cachetools import LRUCache

from loopkeeper_cli.board import diffs
from loopkeeper_cli.board.cluster import Cluster
from loopkeeper_cli.board.documents import Document, Line
from loopkeeper_cli.board.markup import sentence
from loopkeeper_cli.board.session_page import PATH, SessionPage, number
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.plugin import events, logs, nodes

_KEPT = 8
_MOST_FOUND = 200


class Records:
    """Opening a tab makes a copy, and its links name that copy, so that its parts stay put as the session goes on."""

    def __init__(self, cluster: Cluster, pages: SessionPage) -> None:
        self._cluster, self._pages = cluster, pages
        self._copies: LRUCache[tuple[str, str, str], Document] = LRUCache(_KEPT)

    def routes(self) -> list[web.RouteDef]:
        return [web.get(f"{PATH}/{{tab:diff|transcript|history}}", self._show)]

    async def _show(self, request: web.Request) -> web.Response:
        name, tab = self._pages.require(request).name, request.match_info["tab"]
        copy = request.query.get("copy", "")
        if not (document := self._copies.get((name, tab, copy))):
            try:
                document = await asyncio.to_thread(Document, self._read(name, tab))
            except Failure as failure:
                return self._pages.tab(request, tab, "unreadable.html", problem=sentence(failure))
            self._copies[name, tab, copy := secrets.token_hex(4)] = document
        words, more = request.query.get("find", "").strip(), None
        part = min(max(number(request, "part", 1 if tab == "diff" else document.parts), 1), document.parts)
        if words:
            found = islice(document.search(words, number(request, "from", 1)), _MOST_FOUND + 1)
            lines = await asyncio.to_thread(lambda: list(found))
            more = lines.pop().number if len(lines) > _MOST_FOUND else None
        else:
            lines = document.part(part)
        values = {"document": document, "copy": copy, "part": part, "lines": lines, "words": words, "more": more}
        return self._pages.tab(request, tab, "record.html", **values)

    def _read(self, name: str, tab: str) -> Iterator[Line]:
        kubectl, may = self._cluster.kubectl, self._cluster.may
        if tab == "history":
            for event in events.so_far(name, kubectl, from_node=may.read_nodes):
                kind = "warning" if event.level == "warning" else ""
                yield Line(
                    kind, f"{event.time.astimezone():%F %T}", " ".join(f"{event.event}: {event.message}".split())
                )
        elif not may.read_nodes:
            raise Failure(f"the {tab} is on the session's node, which takes the role loopkeeper-attacher to read")
        elif tab == "transcript":
            yield from (Line("", str(count), text) for count, text in enumerate(logs.lines(name, kubectl), 1))
        else:
            yield from diffs.lines(self._patch(name))

    def _patch(self, name: str) -> Iterator[str]:
        stored = nodes.locate(self._cluster.kubectl, name)
        if stored.node:
            with stored.node.stream("diff", stored.directory) as stream:
                for lines in stream.lines():
                    yield from (line.removesuffix(b"\r").decode(errors="replace") for line in lines)
