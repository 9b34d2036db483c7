"""`kubectl loop list`."""

import shutil
import sys
from typing import NamedTuple

from loopkeeper_api.labels import GROUP
from loopkeeper_api.meta import Json, find_condition
from loopkeeper_api.session import Activity, Phase, Session
from loopkeeper_cli.output import Format, age, dump, note, painted, say, table
from loopkeeper_cli.plugin import sessions
from loopkeeper_cli.plugin.kubectl import SESSIONS, Kubectl

_HEAD = ("WORK ITEM", "STATUS", "HARNESS", "RESTARTS", "AGE")
_WIDE = ("NODE", "TMUX", "RESOURCE")
# In the order of the list, each with its colour. An idle agent has finished its turn, so it comes before a busy one.
_STATUSES = {
    Activity.NEEDS_INPUT: "yellow",
    Phase.FAILED: "red",
    Phase.BACKOFF: "red",
    Phase.UNKNOWN: "red",
    Activity.IDLE: "green",
    Phase.PENDING: None,
    Phase.STARTING: None,
    Activity.BUSY: None,
    Phase.RUNNING: None,
    Phase.SUSPENDED: None,
    Phase.RETAINED: "grey",
    Phase.KILLED: "grey",
}
_RANKS = {status: rank for rank, status in enumerate(_STATUSES)}


class Row(NamedTuple):
    status: Activity | Phase
    session: Session
    body: Json

    @staticmethod
    def of(body: Json) -> "Row":
        session = Session.model_validate(body)
        phase, seen = session.status.phase, session.observed
        return Row(seen.activity if phase is Phase.RUNNING and seen and seen.activity else phase, session, body)

    @property
    def order(self) -> tuple[int, str, int]:
        item = self.session.item
        return _RANKS[self.status], item.key.partition("#")[0], item.number

    def cells(self, output: Format | None) -> list[str]:
        session, status = self.session, self.session.status
        restarts = session.observed.restarts if session.observed else 0
        harness = status.harness or session.spec.harness or "-"
        cells = [str(session.item), self.status, harness, str(restarts), age(session.metadata.creation_timestamp)]
        if output is Format.WIDE:
            cells += [status.node_name or "-", status.tmux_session or "-", session.name]
        return [*cells, self.remark]

    @property
    def remark(self) -> str:
        session = self.session
        ready, resumed = sessions.ready(session), find_condition(session.status.conditions, "Resumed")
        remarks = ["paused"] * (session.spec.paused and session.running)
        if ready and ready.status != "True":
            remarks.append(ready.message)
        elif resumed and session.running and resumed.reason != "CannotResume":
            remarks.append(resumed.message)
        return "; ".join(filter(None, remarks))


def show(kubectl: Kubectl, output: Format | None) -> None:
    rows = ordered([Row.of(body) for body in kubectl.items(SESSIONS)])
    if output in (Format.JSON, Format.YAML):
        dump({"apiVersion": "v1", "kind": "List", "items": [_shown(row.body) for row in rows]}, output)
    elif not rows:
        note(_nothing(kubectl))
    elif output is Format.NAME:
        print("\n".join(map(_name, rows)))
    else:
        print("\n".join(_lines(rows, output)))


def watch(kubectl: Kubectl, output: Format | None) -> None:
    """On a terminal the list is redrawn. Anywhere else, a session is printed again whenever its line changes."""
    redraw = sys.stdout.isatty() and output in (None, Format.WIDE)
    rows: dict[str, Row] = {}
    for turn, known in enumerate(kubectl.follow(SESSIONS)):
        before = rows
        rows = {n: before[n] if n in before and before[n].body is body else Row.of(body) for n, body in known.items()}
        if redraw:
            _draw(kubectl, ordered(list(rows.values())), output)
            continue
        changed = ordered([row for name, row in rows.items() if _differs(before.get(name), row, output)])
        if output in (None, Format.WIDE):
            for line in _lines(changed, output)[bool(turn) :]:
                print(line, flush=True)
            for name in before.keys() - rows.keys():
                say(f"{before[name].session.item}   Deleted")
        else:
            for row in changed:
                if not dump(_shown(row.body), output):
                    say(_name(row))


def _draw(kubectl: Kubectl, rows: list[Row], output: Format | None) -> None:
    columns, height = shutil.get_terminal_size()
    shown = rows if len(rows) <= height - 2 else rows[: max(height - 3, 1)]
    lines = _lines(shown, output, columns - 1) if rows else [_nothing(kubectl)]
    if len(shown) < len(rows):
        lines.append(f"and {len(rows) - len(shown)} more")
    print("\x1b[H" + "".join(f"{line}\x1b[K\n" for line in lines) + "\x1b[J", end="", flush=True)


def _differs(old: Row | None, new: Row, output: Format | None) -> bool:
    if old is None or old is new:
        return old is None
    return old.cells(output) != new.cells(output) if output in (None, Format.WIDE) else old.body != new.body


def ordered(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row.order)


def _lines(rows: list[Row], output: Format | None, width: int | None = None) -> list[str]:
    head = [*_HEAD, *(_WIDE if output is Format.WIDE else ()), "NOTE"]
    first, *lines = (line[:width] for line in table([head, *(row.cells(output) for row in rows)]))
    return [first, *(painted(line, _STATUSES[row.status]) for line, row in zip(lines, rows, strict=True))]


def _shown(body: Json) -> Json:
    return body | {"metadata": {key: value for key, value in body["metadata"].items() if key != "managedFields"}}


def _name(row: Row) -> str:
    return f"workitemsession.{GROUP}/{row.session.name}"


def _nothing(kubectl: Kubectl) -> str:
    start = kubectl.hint("loop", "start", "OWNER/REPO#1")
    return f"No sessions in namespace {kubectl.namespace}. Start one with {start}."
