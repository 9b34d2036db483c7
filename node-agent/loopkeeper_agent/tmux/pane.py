"""What tmux says about one of our sessions."""

import re
import signal
from dataclasses import dataclass, field
from datetime import UTC, datetime

from loopkeeper_api.names import TMUX_NAME_PATTERN, TmuxName
from loopkeeper_api.session import Exit

# On the session.
ITEM = "@loopkeeper_item"
RESOURCE = "@loopkeeper_resource"
NAME = "@loopkeeper_name"
REF = "@loopkeeper_ref"
STATE = "@loopkeeper_state"
# On the harness's pane. People may open others beside it.
RUN = "@loopkeeper_run"
SENT = "@loopkeeper_sent"

REPLAY = 0  # the run number of a pane that only shows the transcript

_FIELDS = (
    *(ITEM, RESOURCE, NAME, STATE, RUN, SENT, "session_id", "session_attached", "session_name"),
    *("pane_id", "pane_pid", "pane_dead", "pane_dead_status", "pane_dead_signal", "pane_dead_time"),
    *("pane_pipe", "pane_input_off", "cursor_x", "cursor_y", "pane_tty", "pane_title"),
)
FORMAT = "\t".join(f"#{{{name}}}" for name in _FIELDS)


@dataclass(frozen=True)
class Pane:
    """A tagged session, and its harness's pane. Equal as long as nothing needs the agent's attention."""

    item: str
    resource: str
    name: TmuxName
    renamed: bool
    session_id: str
    attached: bool
    id: str
    run: int | None  # None if the harness's pane is gone and this is somebody's own
    pid: int
    dead: bool
    exit: Exit | None
    piped: bool
    input_off: bool
    label: str = field(compare=False)
    sent: str = field(compare=False)
    cursor: tuple[int, int] = field(compare=False)
    tty: str = field(compare=False)
    title: str = field(compare=False)

    @property
    def live(self) -> bool:
        """Whether a harness runs in it."""
        return bool(self.run) and not self.dead


def parse_panes(lines: list[str]) -> dict[str, Pane]:
    """By item. Whatever is not tagged as ours is left out."""
    found: dict[str, Pane] = {}
    for line in lines:
        row = dict(zip(_FIELDS, line.split("\t", len(_FIELDS) - 1), strict=False))
        if len(row) < len(_FIELDS) or not re.fullmatch("[a-z0-9-]+", row[ITEM]):
            continue
        if re.fullmatch(TMUX_NAME_PATTERN, row[NAME]) and (row[RUN].isdecimal() or row[ITEM] not in found):
            found[row[ITEM]] = _pane(row)
    return found


def _pane(row: dict[str, str]) -> Pane:
    return Pane(
        item=row[ITEM],
        resource=row[RESOURCE],
        name=TmuxName(row[NAME]),
        renamed=row["session_name"] != row[NAME],
        session_id=row["session_id"],
        attached=row["session_attached"] != "0",
        id=row["pane_id"],
        run=int(row[RUN]) if row[RUN].isdecimal() else None,
        pid=int(row["pane_pid"]),
        dead=row["pane_dead"] == "1",
        exit=_exit(row),
        piped=row["pane_pipe"] == "1",
        input_off=row["pane_input_off"] == "1",
        label=row[STATE],
        sent=row[SENT],
        cursor=(int(row["cursor_x"]), int(row["cursor_y"])),
        tty=row["pane_tty"],
        title=row["pane_title"],
    )


def _exit(row: dict[str, str]) -> Exit | None:
    at = datetime.fromtimestamp(int(row["pane_dead_time"]), UTC) if row["pane_dead_time"] else None
    if name := row["pane_dead_signal"]:
        number = int(name) if name.isdecimal() else signal.Signals[f"SIG{name.upper()}"].value
        return Exit(code=128 + number, signal=number, at=at)
    return Exit(code=int(row["pane_dead_status"]), at=at) if row["pane_dead_status"] else None
