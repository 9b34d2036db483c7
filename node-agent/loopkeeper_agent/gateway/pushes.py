"""The start of a push, in git's packet lines: which refs it changes, and how to tell git no."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from loopkeeper_agent.gateway.refusal import Refused

_FLUSH = b"0000"
_MAX_HEAD = 2**20
_ID = rb"(?:[0-9a-f]{40}|[0-9a-f]{64})"
_UPDATE = re.compile(rb"%s (%s) (refs/[^\x00-\x20\x7f]{1,1000})(?:\x00([ -~]*))?\n?" % (_ID, _ID))
_SHALLOW = re.compile(rb"shallow %s\n?" % _ID)
_UNREADABLE = "the gateway does not understand this push; a signed push is not supported"


@dataclass(frozen=True)
class Push:
    head: bytes  # all that was read: the pack follows
    updates: list[tuple[bytes, bool]]  # each ref, and whether it is deleted
    capabilities: list[bytes]


async def read_push(read_exactly: Callable[[int], Awaitable[bytes]]) -> Push:
    head, updates, capabilities = bytearray(), list[tuple[bytes, bool]](), list[bytes]()
    try:
        while (length := await read_exactly(4)) != _FLUSH:
            if not re.fullmatch(rb"[0-9a-f]{4}", length) or int(length, 16) <= 4 or len(head) > _MAX_HEAD:
                raise Refused(_UNREADABLE, 400)
            head += length + (line := await read_exactly(int(length, 16) - 4))
            if (update := _UPDATE.fullmatch(line)) and not (updates and update[3] is not None):
                capabilities += (update[3] or b"").split()
                updates.append((update[2], not update[1].strip(b"0")))
            elif not _SHALLOW.fullmatch(line):
                raise Refused(_UNREADABLE, 400)
    except asyncio.IncompleteReadError:
        raise Refused(_UNREADABLE, 400) from None
    return Push(bytes(head + _FLUSH), updates, capabilities)


def objections(push: Push, branches: Collection[str]) -> dict[bytes, str]:
    """Why each ref is refused. Empty if the push may go ahead: it goes whole or not at all."""
    own = {f"refs/heads/{branch}".encode() for branch in branches}
    found = {}
    for ref, deleted in push.updates:
        if ref not in own:
            found[ref] = f"this session may push only {' and '.join(branches) or 'its own branch, and has none'}"
        elif deleted:
            found[ref] = "this session may not delete a branch"
        elif b"push-options" in push.capabilities:  # on some forges they change settings or merge
            found[ref] = "push options are not allowed"
    others = "another ref of this push is refused; push this one alone"
    return {ref: found.get(ref, others) for ref, _ in push.updates} if found else {}


def report(push: Push, refused: dict[bytes, str]) -> bytes:
    """What git shows as `! [remote rejected]`."""
    lines = [b"unpack ok\n", *(b"ng %s loopkeeper: %s\n" % (ref, why.encode()) for ref, why in refused.items())]
    packets = [*map(_packet, lines), _FLUSH]
    if b"side-band-64k" in push.capabilities:
        packets = [*(_packet(b"\x01" + packet) for packet in packets), _FLUSH]
    return b"".join(packets)


def _packet(data: bytes) -> bytes:
    return b"%04x%s" % (len(data) + 4, data)
