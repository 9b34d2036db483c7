"""Putting a request to a sandbox's first process. The harness may have taken its place."""

import asyncio
import contextlib
from pathlib import Path

from loopkeeper_agent.host.protocol import socket_address

_LONGEST = 8192


async def ask(path: str, request: str, timeout: float) -> str | None:
    """Bytes go as Latin-1. None if nothing listens there, and empty if no answer came in time."""
    try:
        with socket_address(Path(path)) as address:
            reader, writer = await asyncio.open_unix_connection(address)
    except OSError:
        return None
    answer = b""
    with contextlib.closing(writer), contextlib.suppress(OSError):
        async with asyncio.timeout(timeout):
            writer.write(request.encode("latin-1"))
            while part := await reader.read(_LONGEST - len(answer)):
                answer += part
    return answer.decode("latin-1")
