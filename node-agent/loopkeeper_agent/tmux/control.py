"""The one control-mode connection, through the host's relay."""

import asyncio
import secrets
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from loopkeeper_agent.host.protocol import MAX_LINE, socket_address
from loopkeeper_agent.tmux.parser import Block, Parser

_TIMEOUT = 15


class TmuxError(Exception):
    """tmux gave no clear answer."""


class TmuxRefused(TmuxError):
    """tmux answered with an error."""


@dataclass
class _Request:
    reply: asyncio.Future[list[str]]
    lines: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


class Control:
    def __init__(self, socket: Path, notice: Callable[[str], None]) -> None:
        self._socket, self._notice = socket, notice
        self._requests: deque[_Request] = deque()
        self._writer: asyncio.StreamWriter | None = None
        # An error drops the rest of its line, so blocks cannot be counted. A second line ends each request.
        self._end = secrets.token_hex(8)

    async def serve(self, connected: asyncio.Event) -> None:
        """Connect, set `connected`, and pass on replies. Ends with TmuxError when the connection does."""
        writer, parser = None, Parser()
        try:
            with socket_address(self._socket) as address:
                reader, writer = await asyncio.open_unix_connection(address, limit=MAX_LINE)
            async with asyncio.timeout(_TIMEOUT):
                while not (await reader.readuntil()).startswith(b"%session-changed"):
                    pass
            self._writer = writer
            connected.set()
            while True:
                match parser.feed((await reader.readuntil())[:-1].decode(errors="replace")):
                    case Block() as block if self._requests:
                        self._collect(block)
                    case str() as notice if notice.startswith("%exit"):
                        raise TmuxError("the tmux server has closed the connection")
                    case str() as notice:
                        self._notice(notice)
        except (OSError, EOFError, asyncio.LimitOverrunError) as error:
            raise TmuxError("no connection to the tmux server") from error
        finally:
            self._writer = None
            if writer:
                writer.close()
            while self._requests:
                if not (reply := self._requests.popleft().reply).done():
                    reply.set_exception(TmuxError("the tmux server went away"))

    async def run(self, *commands: str) -> list[str]:
        """Run the commands back to back, with nothing in between, and return all their output."""
        if not (writer := self._writer):
            raise TmuxError("no connection to the tmux server")
        request = _Request(asyncio.get_running_loop().create_future())
        self._requests.append(request)
        writer.write(f"{' ; '.join(commands)}\ndisplay-message -p {self._end}\n".encode())
        try:
            async with asyncio.timeout(_TIMEOUT):
                return await request.reply
        except TimeoutError:
            writer.transport.abort()
            raise TmuxError(f"tmux did not answer in {_TIMEOUT} s") from None

    def _collect(self, block: Block) -> None:
        request = self._requests[0]
        if block.lines != [self._end]:
            (request.errors if block.failed else request.lines).extend(block.lines)
            return
        self._requests.popleft()
        if request.reply.done():
            return
        if request.errors:
            request.reply.set_exception(TmuxRefused(f"tmux: {'; '.join(request.errors)}"))
        else:
            request.reply.set_result(request.lines)
