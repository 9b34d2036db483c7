"""A file of lines that grows at its end, such as the ledger or the history."""

from pathlib import Path

from loopkeeper_agent.host.client import HostClient


class LineFile:
    def __init__(self, host: HostClient, path: Path, *, sync: bool) -> None:
        self.size = 0  # in bytes; known after the first read or write
        self._host, self._path, self._sync = host, path, sync
        self._torn: bool | None = None  # whether it ends in half a line, as after a power cut

    async def read(self) -> list[bytes]:
        data = await self._host.read(self._path) or b""
        self.size, self._torn = len(data), bool(data) and not data.endswith(b"\n")
        return data.splitlines()

    async def append(self, line: str) -> None:
        if self._torn is None:
            self.size = (await self._host.glob(self._path.parent, self._path.name)).get(self._path, 0)
            self._torn = bool(self.size) and await self._host.read(self._path, self.size - 1) != b"\n"
        text = "\n" * self._torn + line + "\n"
        await self._host.append(self._path, text, sync=self._sync)
        self.size, self._torn = self.size + len(text.encode()), False

    async def replace(self, lines: list[str]) -> None:
        """Always synced, or a power cut could take the old lines with the new."""
        text = "".join(f"{line}\n" for line in lines)
        await self._host.write(self._path, text, sync=True)
        self.size, self._torn = len(text.encode()), False
