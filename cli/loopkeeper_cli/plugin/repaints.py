"""Leaving out what a program prints again when its terminal is resized, and when it exits or resumes.

It may wrap the lines anew, so text is compared without its spaces and line breaks.
"""

from collections import deque

_REMEMBERED = 2**20  # characters
_ENOUGH = 24  # characters, in at least two lines: fewer could be the same by chance
_PATIENCE = 12  # new lines in a row, after which the repaint is over


def squeezed(line: str) -> str:
    return "".join(line.split())


class RepaintFilter:
    def __init__(self) -> None:
        self._shown: deque[str] = deque()
        self._size = 0
        self._earlier = ""  # what had been shown when the repaint began; empty if there is none
        self._position: int | None = None  # how far into that the repaint has come
        self._misses = 0
        self._held: deque[str] = deque()
        self._out: list[str] = []

    def begin(self) -> None:
        """What follows may be a repaint."""
        self._sort(more_to_come=False)
        self._earlier, self._position, self._misses = "".join(self._shown), None, 0

    def add(self, line: str) -> None:
        self._held.append(line)
        self._sort(more_to_come=True)

    def take(self, *, more_to_come: bool) -> list[str]:
        self._sort(more_to_come=more_to_come)
        out, self._out = self._out, []
        return out

    def _sort(self, *, more_to_come: bool) -> None:
        while self._earlier and (texts := [text for line in self._held if (text := squeezed(line))]):
            if self._position is None or not self._earlier.startswith(texts[0], self._position):
                probe = "".join(texts)
                telling = len(texts) > 1 and len(probe) >= _ENOUGH
                if more_to_come and not telling:
                    return
                if not telling or (found := self._earlier.find(probe, self._position or 0)) < 0:
                    self._miss()
                    continue
                if self._position is None:
                    self._forget(self._misses)
                self._position = found
            self._position, self._misses = self._position + len(texts[0]), 0
            while not squeezed(self._held.popleft()):
                pass
        while self._held and not (self._earlier and more_to_come and len(self._held) < _PATIENCE):
            self._show(self._held.popleft())

    def _miss(self) -> None:
        while not self._show(self._held.popleft()):
            pass
        self._misses += 1
        if self._misses >= _PATIENCE:
            self._earlier = ""

    def _forget(self, count: int) -> None:
        """A repaint's first lines can be mixed with what they cover. The next would find its own there, at the end."""
        for _ in range(count):
            self._size -= len(self._shown.pop())

    def _show(self, line: str) -> bool:
        """Whether it has any text."""
        self._out.append(line)
        if text := squeezed(line):
            self._shown.append(text)
            self._size += len(text)
            while self._size > _REMEMBERED:
                self._size -= len(self._shown.popleft())
        return bool(text)
