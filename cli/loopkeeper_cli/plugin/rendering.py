"""A pane's raw output as lines of text.

A transcript does not say how large its terminal was, and can be 100 MiB. So this is no full emulator: lines never
wrap, the screen grows to whatever row a program addresses, and colours and modes are dropped unread. What is
overwritten in place, like a spinner, ends as its last state. What is scrolled or cleared away is kept, once.
"""

import codecs
import re
from dataclasses import dataclass

from wcwidth import wcwidth

from loopkeeper_cli.output import visible
from loopkeeper_cli.plugin.repaints import RepaintFilter, squeezed

_HEIGHT = 48  # a session's own, until somebody attaches
_MAX_HEIGHT, _MAX_COLUMN, _MAX_LINE, _MAX_SEQUENCE = 300, 2000, 2**16, 2**16
_WIDE_TAIL = "\0"  # the second cell of a wide character
_STRING = r"\x1b[\]PX^_k][^\x07\x1b\n]*"  # a title, a link, a picture
_DROPPED = re.compile(rf"\x1b\[[0-9;:]*m|{_STRING}(?:\x07|\x1b\\)")
_UNFINISHED = re.compile(rf"(?:{_STRING}\x1b?|\x1b\[[0-?]*[ -/]*|\x1b[ -/]*)\Z")
_TOKEN = re.compile(r"([^\x00-\x1f\x7f]+)|\x1b\[([0-?]*)([ -/]*[@-~])|(\r\n|\x1b[ -/]*[0-~]|.)", re.DOTALL)
_ALTERNATE_SCREEN = re.compile(r"\?(47|1047|1049)")


@dataclass(slots=True)
class _Line:
    cells: str = ""  # one character a column
    shown: str | None = None  # as it was given out early, to somebody who follows
    seen: str | None = None  # at the last look
    revisited: bool = False  # the cursor came back up to it

    @property
    def text(self) -> str:
        return visible(self.cells.replace(_WIDE_TAIL, "").translate(_Clusters.by_code).rstrip())


class _Clusters:
    """A letter with its accents takes one cell, so each such cluster gets a private character to stand for it."""

    by_code: dict[int, str] = {}
    by_text: dict[str, str] = {}

    @classmethod
    def join(cls, cell: str, mark: str) -> str:
        text = cell.translate(cls.by_code) + mark
        if text not in cls.by_text:
            if len(cls.by_text) >= 0xFFFE or len(text) > 32:
                return cell
            cls.by_code[code := 0x100000 + len(cls.by_text)] = text
            cls.by_text[text] = chr(code)
        return cls.by_text[text]


class Renderer:
    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
        self._pending = ""
        self._out = RepaintFilter()
        self._in_frame = False  # between the start and the end of a synchronized update
        self._draws = False  # the program has shown that it draws its screen, and does not just print
        self._heading = ""  # the first line of this recording
        self._lines = [_Line() for _ in range(_HEIGHT)]
        self._row = self._column = 0
        self._saved = (0, 0)
        self._at_home = False  # sent to the top left corner, with nothing written since
        self._region: tuple[int, int] | None = None

    def feed(self, data: bytes) -> list[str]:
        """The lines that can no longer change."""
        text, self._pending = self._pending + self._decode(data), ""
        if cut := _UNFINISHED.search(text, max(0, len(text) - _MAX_SEQUENCE)):
            text, self._pending = text[: cut.start()], cut[0]
        for plain, numbers, command, control in _TOKEN.findall(_DROPPED.sub("", text)):
            if plain:
                self._write(plain)
            elif control:
                self._control(control)
            else:
                self._sequence(numbers, command)
        return self._out.take(more_to_come=True)

    def settled(self) -> list[str]:
        """For following: the lines above the cursor that have not changed since the last call."""
        steady = True
        for line in self._lines[: self._row]:
            if steady := steady and line.seen == line.cells:
                self._give(line)
            line.seen = line.cells
        return self._out.take(more_to_come=not steady)

    def finish(self) -> list[str]:
        self._clear()
        return self._out.take(more_to_come=False)

    def _give(self, line: _Line) -> None:
        if line.shown == line.cells:
            return
        text, line.shown = line.text, line.cells
        # As it exits, Claude Code prints everything again from wherever its cursor is.
        if line.revisited and len(self._heading) > 15 and squeezed(text).endswith(self._heading):
            self._out.begin()
        self._heading = self._heading or squeezed(text)
        self._out.add(text)

    def _clear(self, *, repaints: bool = False) -> None:
        """A shell's `clear` is no repaint: the same output after it comes from another command."""
        used = max((row + 1 for row, line in enumerate(self._lines) if line.cells.strip()), default=0)
        for line in self._lines[:used]:
            self._give(line)
        self._lines = [_Line() for _ in self._lines]
        if repaints and used:
            self._out.begin()

    def _write(self, text: str) -> None:
        if self._column >= _MAX_LINE:  # each write copies its line
            self._control("\n")
        line, self._at_home = self._lines[self._row], False
        before = line.cells[: self._column].ljust(self._column)
        after = before + text if text.isascii() else _with_cells(before, text)
        line.cells, self._column = after + line.cells[len(after) :], len(after)

    def _control(self, control: str) -> None:
        match control:
            # A bare line feed comes from a headless run, which has no terminal to add the carriage return.
            case "\r\n" | "\n" | "\x0b" | "\x0c" | "\x1bE":
                self._column = 0
                self._down()
            case "\r":
                self._column = 0
            case "\b":
                self._column = max(self._column - 1, 0)
            case "\t":
                self._column = min(self._column + 8 - self._column % 8, _MAX_LINE)
            case "\x1bD":
                self._down()
            case "\x1bM" if self._row == self._margins[0]:
                self._shift(self._row, -1)
            case "\x1bM":
                self._go(self._row - 1, self._column)
            case "\x1b7":
                self._saved = self._row, self._column
            case "\x1b8":
                self._row, self._column = self._saved
            case "\x1bc":
                self._reset(repaints=self._draws)  # a coding agent that resumes prints its conversation again
                self._draws, self._heading = False, ""

    def _reset(self, *, repaints: bool) -> None:
        self._clear(repaints=repaints)
        self._row, self._column, self._region, self._in_frame = 0, 0, None, False

    def _sequence(self, numbers: str, command: str) -> None:
        if command in "hl" and _ALTERNATE_SCREEN.fullmatch(numbers):
            self._reset(repaints=False)
        if command in "hl" and numbers == "?2026":
            self._in_frame, self._draws = command == "h", True
        if not re.fullmatch("[0-9;]*", numbers):
            return
        first, second, *_ = (int(number[:6] or 0) for number in f"{numbers};".split(";"))
        count, row, column, line = min(first or 1, _MAX_COLUMN), self._row, self._column, self._lines[self._row]
        before, rest = line.cells[:column], line.cells[column:]
        match command:
            case "A" | "F":
                self._go(row - count, column * (command == "A"))
                self._draws = self._lines[self._row].revisited = True
            case "B" | "E":
                self._go(row + count, column * (command == "B"))
            case "C" | "D":
                self._go(row, column + (count if command == "C" else -count))
            case "G" | "`":
                self._go(row, count - 1)
            case "d":
                self._go(count - 1, column)
            case "H" | "f":
                self._go(count - 1, second - 1)
                self._at_home = (self._row, self._column) == (0, 0)
            case "K" if self._at_home and first == 2:
                # Clearing line by line, as Claude Code does on a resize. Its screen may be shorter than ours.
                self._clear(repaints=True)
            case "K":
                line.cells = (before, " " * (column + 1) + rest[1:], "")[min(first, 2)]
            case "J" if first == 2 or (first, row, column) == (0, 0, 0):
                self._clear(repaints=self._in_frame)
            case "J" if first == 0:
                line.cells = before
                for below in self._lines[row + 1 :]:
                    below.cells = ""
            case "X":
                line.cells = before + " " * len(rest[:count]) + rest[count:]
            case "P":
                line.cells = before + rest[count:]
            case "@" if rest:
                line.cells = (before + " " * count + rest)[: max(len(line.cells), _MAX_LINE)]
            case "L" | "M":
                self._shift(row, count if command == "M" else -count)
            case "S" | "T":
                self._shift(self._margins[0], count if command == "S" else -count)
            case "r":
                self._go(second - 1, 0)
                self._region = (count - 1, self._row) if count - 1 <= self._row and second else None
                self._go(0, 0)
            case "s" | "u":
                self._control("\x1b7" if command == "s" else "\x1b8")

    @property
    def _margins(self) -> tuple[int, int]:
        return self._region or (0, len(self._lines) - 1)

    def _go(self, row: int, column: int) -> None:
        if row < 500:  # programs go to row 999 to ask how large the screen is
            self._lines += [_Line() for _ in range(min(row + 1, _MAX_HEIGHT) - len(self._lines))]
        self._row = min(max(row, 0), len(self._lines) - 1)
        self._column = min(max(column, 0), max(_MAX_COLUMN, len(self._lines[self._row].cells)))

    def _down(self) -> None:
        top, bottom = self._margins
        if self._row == bottom:
            self._shift(top, 1)
        elif self._row < len(self._lines) - 1:
            self._row += 1

    def _shift(self, top: int, count: int) -> None:
        """Scroll the rows from `top` to the bottom margin up, or down if `count` is negative."""
        bottom = self._margins[1]
        for _ in range(min(abs(count), bottom + 1 - top)):
            gone = self._lines.pop(top if count > 0 else bottom)
            self._lines.insert(bottom if count > 0 else top, _Line())
            if count > 0 and (top == 0 or gone.cells.strip()):
                self._give(gone)


def _with_cells(cells: str, text: str) -> str:
    out = list(cells[-2:])
    for character in text:
        width = wcwidth(character)
        if width == 0 and out:
            base = -2 if out[-1] == _WIDE_TAIL and len(out) > 1 else -1
            out[base] = _Clusters.join(out[base], character)
        else:
            out += (character, _WIDE_TAIL) if width == 2 else (character,)
    return cells[:-2] + "".join(out)
