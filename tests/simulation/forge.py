"""A forge in memory. What it stores shows in its lists a moment later."""

import asyncio
import itertools
from dataclasses import dataclass

from loopkeeper_operator.forge_errors import Unavailable
from loopkeeper_operator.reports.forge import Comment, Limits, Posted

_LATENCY, _LIST_LAG = 0.1, 2


@dataclass
class Post:
    item: int
    posted: Posted
    body: str
    listed_from: float

    @property
    def key(self):
        """Its kind, and which one it is."""
        return tuple(self.body.rpartition("<!-- loopkeeper:")[2].split()[:2])


class Forge:
    name, provider, timeout, limits, needs_input_label = "GitHub", "github", 10, Limits(800, 50_000), "needs-you"

    def __init__(self, clock, counts, mishap):
        self.posts, self.labelled, self.ids = [], set(), itertools.count(1)
        self._clock, self._counts, self._mishap = clock, counts, mishap

    def said(self, item, kind):
        return [post for post in self.posts if (post.item, post.key[0]) == (item, kind)]

    def obstacle(self, item):
        return None

    def hears(self, item):
        return True

    def can_react(self, comment):
        return False

    async def comments(self, place, since):
        def listed():
            shown = (p for p in self.posts if p.item == place.item.number and p.listed_from <= self._clock.monotonic())
            return [Comment(p.posted, p.body, True, False) for p in shown if not since or p.posted.at >= since]

        for comment in await self._request(listed):
            yield comment

    async def comment(self, place, body):
        def store():
            posted = Posted(id=(id := next(self.ids)), url=f"https://forge.example/{id}", at=self._clock.now())
            self.posts.append(Post(place.item.number, posted, body, self._clock.monotonic() + _LIST_LAG))
            return posted

        return await self._request(store)

    async def read(self, item, id):
        return await self._request(lambda: self._post(id).body)

    async def edit(self, item, id, body):
        await self._request(lambda: setattr(self._post(id), "body", body))

    async def label(self, item, name, *, on):
        await self._request(lambda: (self.labelled.add if on else self.labelled.discard)(item.number))

    def _post(self, id):
        return next(post for post in self.posts if post.posted.id == id)

    async def _request(self, call):
        self._counts["forge requests"] += 1
        await asyncio.sleep(_LATENCY)
        await self._mishap(Unavailable(0, "no answer"))
        reply = call()
        await asyncio.sleep(_LATENCY)
        await self._mishap(Unavailable(502, "bad gateway"))
        return reply
