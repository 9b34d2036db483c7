"""The agent's side of the bridge that runs Codex; see `bridge`."""

import asyncio
import json
from pathlib import Path

from pydantic import ValidationError

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.harness.codex import bridge
from loopkeeper_agent.host.client import HostError
from loopkeeper_api.meta import Json, Model

_SOURCES = {path.name: path.read_text() for path in Path(bridge.__file__).parent.glob("*.py")}
_RUN = "import sys; sys.path.insert(0, sys.argv[1]); from codex_bridge.main import main; main(*sys.argv[2:])"
# The host protocol has no sockets. `_socket` loads in a fraction of the time that `socket` takes.
_CALL = f"""
import _socket, os, sys
os.chdir(sys.argv[1])
bridge = _socket.socket(_socket.AF_UNIX)
try:
    bridge.connect("{bridge.CONTROL}")
    bridge.sendall(sys.stdin.buffer.read())
    os.write(1, bridge.recv(16))
except (ConnectionError, FileNotFoundError):
    pass
"""


class OpenQuestion(Model):
    key: str
    kind: str
    params: Json
    part: int = 0
    at: float


class BridgeState(Model):
    question: OpenQuestion | None = None
    running: list[str] = []  # the threads that are in a turn
    compacting: str | None = None  # the message that asked for it


class BridgeLink:
    def __init__(self, place: Place, root: Path) -> None:
        self._place, self._host, self._root = place, place.host, root
        self.directory = root / "codex"
        self.usage = self.directory / bridge.USAGE

    async def reset(self) -> None:
        await self._host.remove(self.directory / bridge.STATE)

    async def install(self, launch: Json) -> list[str]:
        """Returns the command, which takes Codex's after it."""
        await asyncio.gather(
            self._host.write(self.directory / bridge.LAUNCH, json.dumps(launch)),
            *(self._host.write(self._root / "codex_bridge" / name, text) for name, text in _SOURCES.items()),
        )
        return [await self._place.python(), "-IBS", "-c", _RUN, str(self._root), str(self.directory)]

    async def state(self) -> BridgeState | None:
        """None if Codex runs without a bridge."""
        try:
            return BridgeState.model_validate_json(await self._host.read(self.directory / bridge.STATE) or b"")
        except ValidationError:
            return None

    async def call(self, **command: object) -> bool:
        """False also if the bridge has ended."""
        argv = [await self._place.python(), "-IS", "-c", _CALL, str(self.directory)]
        done = await self._place.helper(argv, stdin=json.dumps(command) + "\n", timeout=5)
        if done.code != 0:
            raise HostError(f"Codex's bridge did not answer: {done.err.strip()[-200:]}")
        return done.out == "true"
