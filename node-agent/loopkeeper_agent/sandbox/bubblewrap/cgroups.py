"""A cgroup for a sandbox's memory limit, where this user may make one."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Cgroup:
    path: Path
    unified: bool  # version 2

    @property
    def members(self) -> Path:
        """Version 1 moves a thread at once, and a whole process only after a wait."""
        return self.path / ("cgroup.procs" if self.unified else "tasks")

    def make(self, limit: int) -> None:
        self.remove()
        self.path.mkdir(exist_ok=True)
        (self.path / ("memory.max" if self.unified else "memory.limit_in_bytes")).write_text(str(limit))
        # Without these it would fill the swap. A kernel with no swap accounting lacks them.
        for name, value in {"memory.swap.max": 0, "memory.memsw.limit_in_bytes": limit}.items():
            if (self.path / name).exists():
                (self.path / name).write_text(str(value))

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self.path.rmdir()


def find(name: str, own: str, root: Path = _ROOT) -> Cgroup | None:
    """Where one of this name can be made. `own` is the text of /proc/self/cgroup."""
    paths = {controllers: path.lstrip("/") for _, controllers, path in (row.split(":", 2) for row in own.splitlines())}
    if "memory" in paths:
        parent = root / "memory" / paths["memory"]
        return Cgroup(parent / name, unified=False) if os.access(parent, os.W_OK) else None
    # In version 2 a cgroup that holds processes can have no limited children, so the new one goes beside ours.
    parent = root / Path(paths.get("", "")).parent
    with contextlib.suppress(OSError):
        if os.access(parent / "cgroup.procs", os.W_OK) and "memory" in (parent / "cgroup.subtree_control").read_text():
            return Cgroup(parent / name, unified=True)
    return None
