"""The transcript: a pane's raw output, in segments, so that the oldest can go without touching the newest."""

import time

from loopkeeper_agent.harness.base import Place

_MAX_SEGMENT = 2**20
_REPLAYED = 4 * 2**20

# Without echo, or the terminal's answers to queries in the old output would show. Whatever in that output would
# wipe the scrollback or hide the screen is dropped, and the modes that it may have left on are switched off.
# tmux may drop what it has not read when a program exits, so the last step asks it a question and awaits the answer.
_REPLAY = rf"""
stty -echo -icanon min 0 time 100
cat "$@" /dev/null | tail -c {_REPLAYED} | LC_ALL=C sed -E 's/\x1b\[(3J|5n|\?(47|1047|1049)[hl])//g'
printf '\033\\\033[0m\033[?1000l\033[?1002l\033[?1003l\033[?2004l\033[?2026l\033[5n'
while answer=$(dd bs=4096 count=1 status=none) && [ -n "$answer" ]; do
  case $answer in *'[0n'*) break ;; esac
done
"""


def _next_prefix(place: Place) -> str:
    return str(place.dir.transcript / f"{time.time_ns() // 1000:018d}-")


def _segment(limit: int) -> int:
    return min(_MAX_SEGMENT, limit // 8)


def recorder(place: Place, limit: int) -> list[str]:
    """A command that writes its standard input to new segments as it comes. It needs no agent to go on."""
    split = ["split", "--bytes", str(_segment(limit)), "--numeric-suffixes", "--suffix-length=9", "-"]
    return ["prlimit", f"--locks={place.recorder_mark}:", "--", *split, _next_prefix(place)]


async def replayer(place: Place) -> list[str]:
    """A command that prints the end of the transcript."""
    newest: list[str] = []
    total = 0
    for path, size in reversed((await place.host.glob(place.dir.transcript, "[0-9]*")).items()):
        if total >= _REPLAYED or len(newest) >= 500:
            break
        newest.insert(0, str(path))
        total += size
    return ["sh", "-c", _REPLAY, "replay", *newest]


async def add_scrollback(place: Place, lines: list[str]) -> None:
    """For when the recorder was not running, as after a full disk: what tmux still has closes the gap."""
    text = "\r\n".join(["", "[loopkeeper: recording was interrupted; this is the scrollback]", *lines]).rstrip()
    await place.host.write(place.dir.transcript / f"{_next_prefix(place)}0", f"{text}\r\n")


async def add_note(place: Place, text: str) -> None:
    """For while no recorder runs."""
    await place.host.write(place.dir.transcript / f"{_next_prefix(place)}0", f"[loopkeeper: {text}]\r\n")


async def end(place: Place, limit: int) -> str:
    """The last `limit` bytes."""
    data = b""
    for path, size in reversed((await place.host.glob(place.dir.transcript, "[0-9]*")).items()):
        if len(data) >= limit:
            break
        data = (await place.host.read(path, max(0, size - limit + len(data))) or b"") + data
    return data.decode(errors="replace")


async def trim(place: Place, limit: int) -> None:
    """Delete the oldest segments, leaving room for the newest to fill up."""
    *older, _ = (await place.host.glob(place.dir.transcript, "[0-9]*")).items() or [(place.dir.transcript, 0)]
    total = sum(size for _, size in older) + _segment(limit)
    for path, size in older:
        if total <= limit:
            break
        await place.host.remove(path)
        total -= size
