"""Where a node's web terminal listens, and the name of its list of sessions."""

from pathlib import Path
from typing import NamedTuple


class Door(NamedTuple):
    name: str
    port: int

    def socket(self, run_dir: Path) -> str:
        return str(run_dir / f"{self.name}.sock")

    def address(self, run_dir: Path, *, embedded: bool) -> str | tuple[str, int]:
        """A pod's loopback is its own. A shared machine's is open to all its users, unlike the run directory."""
        return self.socket(run_dir) if embedded else ("127.0.0.1", self.port)


HUB = "the-loop-hub"
STEER = Door("steer", 7681)
WATCH = Door("watch", 7682)
DOORS = {door.name: door for door in (STEER, WATCH)}
