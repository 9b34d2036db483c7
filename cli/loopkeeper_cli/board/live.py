"""Keeping an open page current: it says which parts it has, and is sent each one that differs."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from aiohttp import WSMsgType, web

from loopkeeper_cli.board.feed import Feed
from loopkeeper_cli.board.markup import Part

HEARTBEAT = 20.0
_GATHER = 0.03  # changes that come sooner than this after a push go together in the next
_DAY_MAY_END = 60.0


async def push(request: web.Request, parts: Callable[[], list[Part]], feeds: Sequence[Feed[Any]]) -> web.StreamResponse:
    socket = web.WebSocketResponse(heartbeat=HEARTBEAT, compress=False)
    await socket.prepare(request)
    if (greeting := await socket.receive()).type is not WSMsgType.TEXT:
        return socket
    with contextlib.ExitStack() as stack:
        changed = asyncio.Event()
        for feed in feeds:
            stack.enter_context(feed.telling(changed))
        sending = asyncio.create_task(_send(socket, dict(greeting.json()), parts, changed))
        closing = asyncio.create_task(socket.receive())
        for task in (sending, closing):
            stack.callback(task.cancel)
        done, _ = await asyncio.wait([sending, closing], return_when=asyncio.FIRST_COMPLETED)
        with contextlib.suppress(ConnectionError):
            done.pop().result()
    return socket


async def _send(
    socket: web.WebSocketResponse, held: dict[str, str], parts: Callable[[], list[Part]], changed: asyncio.Event
) -> None:
    first = True
    while True:
        changed.clear()
        current = parts()
        put = [{"id": p.id, "into": p.into, "html": p.html} for p in current if held.get(p.id) != p.version]
        before, held = held, {part.id: part.version for part in current}
        if (gone := list(before.keys() - held.keys())) or put or first:
            await socket.send_json({"put": put, "gone": gone})
        first = False
        await asyncio.sleep(_GATHER)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), _DAY_MAY_END)
