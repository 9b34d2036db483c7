"""Where a node's web terminal listens, and so where `kubectl loop web` forwards to."""

from pathlib import Path
from typing import NamedTuple


class Door(NamedTuple):
    name: str
    port: int  # on the loopback address of the agent's pod

    def socket(self, run_dir: Path) -> Path:
        """In place of the port, in embedded mode."""
        return run_dir / f"{self.name}.sock"


STEER = Door("steer", 7681)
WATCH = Door("watch", 7682)
