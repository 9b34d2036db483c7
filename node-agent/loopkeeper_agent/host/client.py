"""The agent's side of the host protocol. Every path here is a path in the session host."""

import asyncio
import base64
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopkeeper_agent.host import protocol
from loopkeeper_api.layout import HOST_SOCKET

_TIMEOUT = 15.0
_CHUNK = 2**22


class HostError(Exception):
    """The host refused, or gave no answer."""


@dataclass(frozen=True)
class Finished:
    code: int | None  # None if it was killed for taking too long
    out: str
    err: str


class HostClient:
    def __init__(self, run_dir: Path, changed: Callable[[str], None]) -> None:
        self.data_dir = Path()
        self.connection = 0  # goes up with each one; watches end with theirs
        self.version = protocol.OLDEST
        self._socket, self._changed = run_dir / HOST_SOCKET, changed
        self._launcher: list[str] = []
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._writer: asyncio.StreamWriter | None = None

    async def serve(self, connected: asyncio.Event) -> None:
        """Connect, set `connected`, and pass on replies. Ends with HostError when the connection does."""
        try:
            with protocol.socket_address(self._socket) as address:
                reader, self._writer = await asyncio.open_unix_connection(address, limit=protocol.MAX_LINE)
            hello = json.loads(await asyncio.wait_for(reader.readuntil(), _TIMEOUT))
            if hello["protocol"] < protocol.OLDEST:
                raise HostError("the session host is too old for this agent; delete its pod to update it")
            self.data_dir, self._launcher = Path(hello["dataDir"]), hello["launcher"]
            self.version = hello["protocol"]
            self.connection += 1
            connected.set()
            while True:
                self._dispatch(json.loads(await reader.readuntil()))
        except (OSError, EOFError, ValueError, asyncio.LimitOverrunError) as error:
            raise HostError(f"no connection to the session host: {error}") from error
        finally:
            if self._writer:
                self._writer.close()
            self._writer = None
            for reply in self._waiting.values():
                if not reply.done():
                    reply.set_exception(HostError("the session host went away"))

    def launch_argv(self, mark: int, cwd: Path, env: Mapping[str, str], argv: Sequence[str]) -> list[str]:
        """The command that runs `argv` with the harness credentials, as one of a session's processes."""
        env = {**env, protocol.MARK_VARIABLE: str(mark)}
        return [*self._launcher, str(mark), str(cwd), *(f"{k}={v}" for k, v in env.items()), "--", *argv]

    async def read(self, path: Path, offset: int = 0) -> bytes | None:
        """From `offset` to the end, or the first 4 MiB of what a sandbox wrote. None if there is no such file."""
        data = b""
        while part := await self._call("read", path=str(path), offset=offset + len(data), limit=_CHUNK):
            data += (chunk := base64.b64decode(part["data"]))
            if len(chunk) < _CHUNK or part.get("untrusted"):
                return data
        return None

    async def read_part(self, path: Path, offset: int, limit: int) -> bytes:
        """At most `limit` bytes, and no more than 4 MiB. Empty past the end, or if there is no such file."""
        part = await self._call("read", path=str(path), offset=offset, limit=limit)
        return base64.b64decode(part["data"]) if part else b""

    async def write(self, path: Path, text: str, *, sync: bool = False) -> None:
        """Replace the file, all or nothing. Missing directories are made."""
        await self._call("write", path=str(path), text=text, **self._from_version(2, sync=sync))

    async def append(self, path: Path, text: str, *, sync: bool = False) -> None:
        await self._call("append", path=str(path), text=text, **self._from_version(2, sync=sync))

    async def make_directories(self, *paths: Path) -> None:
        await self._call("makeDirectories", paths=[str(path) for path in paths])

    async def glob(self, directory: Path, pattern: str) -> dict[Path, int]:
        """Matches with their sizes, sorted by path."""
        return {Path(path): size for path, size in await self._call("glob", path=str(directory), pattern=pattern)}

    async def names(self, directory: Path) -> list[str]:
        return list(await self._call("names", path=str(directory)))

    async def move(self, path: Path, to: Path) -> None:
        await self._call("move", path=str(path), to=str(to))

    async def remove(self, path: Path) -> None:
        """A file or a whole directory, if it is there."""
        await self._call("remove", 600, path=str(path))

    async def watch(self, topic: str, directories: Sequence[Path], *, writes: bool) -> None:
        """Report `topic` when a file appears directly in one of these, and with `writes` when one changes."""
        await self._call("watch", topic=topic, paths=[str(path) for path in directories], writes=writes)

    async def which(self, program: str, path: str | None = None, cwd: Path = Path("/")) -> str | None:
        name = str(cwd / program) if "/" in program else program
        found: str | None = await self._call("which", program=name, path=path)
        return found

    async def credentials(self) -> set[str]:
        """The names of the variables that a launched program will find set."""
        return set(await self._call("credentials"))

    async def run(self, argv: Sequence[str], *, stdin: str = "", timeout: float = 30) -> Finished:
        return Finished(**await self._call("run", timeout, argv=list(argv), stdin=stdin, timeout=timeout))

    async def marked(self, mark: int) -> list[int]:
        return list(await self._call("marked", mark=mark))

    async def marks(self) -> set[int]:
        return set(await self._call("marks"))

    async def stop(self, mark: int, grace: float = 5, pids: Sequence[int] = ()) -> int:
        """End every process with the mark, those with these pids, and their children. Returns how many there were."""
        return int(await self._call("stop", grace, mark=mark, grace=grace, **self._from_version(2, pids=list(pids))))

    async def stop_recent(self, mark: int, seconds: float, grace: float) -> bool:
        """End those that started in the last `seconds`. False if this host cannot tell them from the others."""
        if self.version < 2:
            return False
        await self._call("stop", grace, mark=mark, grace=grace, younger_than=seconds)
        return True

    @property
    def has_gateway(self) -> bool:
        return self.version >= 3

    async def gateway(self, directory: Path, *, serve: bool) -> None:
        """Have the gateway take up the policy in this directory, or close its socket."""
        await self._call("gateway", 15, directory=str(directory), serve=serve)

    @property
    def has_sandboxes(self) -> bool:
        return self.version >= 4

    async def ask_sandbox(self, socket: Path, request: bytes, timeout: float) -> bytes | None:
        """None if nothing listens there, and empty if no answer came in time."""
        text = request.decode("latin-1")
        answer: str | None = await self._call("askSandbox", timeout, path=str(socket), request=text, timeout=timeout)
        return None if answer is None else answer.encode("latin-1")

    def _from_version(self, version: int, **args: object) -> dict[str, object]:
        return args if self.version >= version else {}

    async def _call(self, op: str, patience: float = 0, /, **args: object) -> Any:
        if not self._writer:
            raise HostError("no connection to the session host")
        number = next(self._ids)
        self._waiting[number] = reply = asyncio.get_running_loop().create_future()
        self._writer.write(json.dumps({"id": number, "op": op, "args": args}).encode() + b"\n")
        try:
            async with asyncio.timeout(_TIMEOUT + patience):
                return await reply
        except TimeoutError:
            raise HostError(f"the session host did not answer ({op})") from None
        finally:
            del self._waiting[number]

    def _dispatch(self, message: dict[str, Any]) -> None:
        if "changed" in message:
            self._changed(message["changed"])
        elif (reply := self._waiting.get(message["id"])) and not reply.done():
            if "error" in message:
                reply.set_exception(HostError(message["error"]))
            else:
                reply.set_result(message["result"])
