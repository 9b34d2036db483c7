"""Splitting tmux's control-mode output into replies and notices."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Block:
    """The output of one command of ours."""

    lines: list[str]
    failed: bool


class Parser:
    def __init__(self) -> None:
        self._guard: str | None = None  # "TIME NUMBER FLAGS" of the open block
        self._lines: list[str] = []

    def feed(self, line: str) -> Block | str | None:
        """A finished block, a notice, or nothing yet."""
        if self._guard is None:
            if not line.startswith("%begin "):
                return line
            self._guard, self._lines = line.removeprefix("%begin "), []
            return None
        # A pane can show anything, "%end" included. Only the block's own numbers close it.
        if line not in (f"%end {self._guard}", f"%error {self._guard}"):
            self._lines.append(line)
            return None
        ours, self._guard = self._guard.endswith(" 1"), None
        return Block(self._lines, failed=line.startswith("%error")) if ours else None
