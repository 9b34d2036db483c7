"""A text too long for one page, kept in a temporary file and read back a part at a time."""

import bisect
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_PART_LINES, _PART_BYTES = 1000, 2**17
_LONGEST_LINE = 4000  # a longer one goes on in the next


class Line(NamedTuple):
    kind: str  # a class of the style sheet; a "file" is also listed in the contents
    label: str
    text: str  # with no line feed


class Numbered(NamedTuple):
    number: int  # from 1, through all parts
    line: Line


class Document:
    def __init__(self, lines: Iterable[Line]) -> None:
        self.length = 0
        self.contents: list[Numbered] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._offsets, self._firsts = [0], [1]
        size = 0
        for line in lines:
            if line.kind == "file":
                self.contents.append(Numbered(self.length + 1, line))
            for start in range(0, len(line.text) or 1, _LONGEST_LINE):
                if self.length + 1 - self._firsts[-1] >= _PART_LINES or size - self._offsets[-1] >= _PART_BYTES:
                    self._offsets.append(size)
                    self._firsts.append(self.length + 1)
                text = line.text[start : start + _LONGEST_LINE]
                size += self._file.write(f"{line.kind}\t{'' if start else line.label}\t{text}\n".encode())
                self.length += 1
        self._offsets.append(size)
        self._file.flush()

    @property
    def parts(self) -> int:
        return len(self._firsts)

    def part_of(self, number: int) -> int:
        return max(bisect.bisect_right(self._firsts, number), 1)

    def part(self, part: int) -> list[Numbered]:
        """From 1."""
        return self._lines(part, self._text(part))

    def search(self, words: str, start: int) -> Iterator[Numbered]:
        """The lines from number `start` on that hold these words, in any case."""
        wanted = words.casefold()
        for part in range(self.part_of(start), self.parts + 1):
            if wanted in (text := self._text(part)).casefold():
                lines = self._lines(part, text)
                yield from (each for each in lines if each.number >= start and wanted in each.line.text.casefold())

    def _text(self, part: int) -> str:
        start, end = self._offsets[part - 1 : part + 1]
        return os.pread(self._file.fileno(), end - start, start).decode()

    def _lines(self, part: int, text: str) -> list[Numbered]:
        rows = enumerate(text.split("\n")[:-1], self._firsts[part - 1])
        return [Numbered(number, Line(*row.split("\t", 2))) for number, row in rows]
