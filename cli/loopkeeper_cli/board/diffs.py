"""Reading git's patch format into lines for a page."""

import re
from collections.abc import Iterable, Iterator

from loopkeeper_cli.board.documents import Line

_FILE = "diff --git "
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})")
_REPEATS_THE_NAME = ("index ", "--- ", "+++ ")


def lines(patch: Iterable[str]) -> Iterator[Line]:
    """Each line of a hunk begins with a sign, so no file's content can pass for a heading."""
    old = new = 0
    in_hunk = False
    for text in patch:
        if text.startswith(_FILE):
            in_hunk = False
            yield Line("file", "", _name(text.removeprefix(_FILE)))
        elif hunk := _HUNK.match(text):
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
            yield Line("hunk", "", text)
        elif in_hunk and (sign := text[:1]) in ("+", "-", " "):
            yield Line({"+": "added", "-": "removed", " ": ""}[sign], str(old if sign == "-" else new), text)
            old, new = old + (sign != "+"), new + (sign != "-")
        elif text.startswith("Binary files "):
            yield Line("remark", "", "A binary or very large file, which is not shown")
        elif not text.startswith(_REPEATS_THE_NAME):
            yield Line("remark", "", text)


def _name(both: str) -> str:
    """Of `a/NAME b/NAME`. For a rename, both are shown."""
    before, after = both[: len(both) // 2], both[len(both) // 2 + 1 :]
    return after.replace("b/", "", 1) if before.replace("a/", "b/", 1) == after else both
