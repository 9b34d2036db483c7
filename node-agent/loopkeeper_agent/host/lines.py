"""A file of lines that only grows, such as the ledger or the history."""

from pathlib import Path

from loopkeeper_agent.host.client import HostClient


class LineFile:
    def __init__(self, host: HostClient, path: Path, *, sync: bool) -> None:
        self._host, self._path, self._sync = host, path, sync
        self._torn: bool | None = None  # whether it ends in half a line, as after a power cut

    async def read(self) -> list[bytes]:
        data = await self._host.read(self._path) or b""
        self._torn = bool(data) and not data.endswith(b"\n")
        return data.splitlines()

    async def append(self, line: str) -> None:
        if self._torn is None:
            size = (await self._host.glob(self._path.parent, self._path.name)).get(self._path)
            self._torn = bool(size) and await self._host.read(self._path, (size or 0) - 1) != b"\n"
        await self._host.append(self._path, "\n" * self._torn + line + "\n", sync=self._sync)
        self._torn = False

    async def replace(self, lines: list[str]) -> None:
        await self._host.write(self._path, "".join(f"{line}\n" for line in lines), sync=self._sync)
        self._torn = False
