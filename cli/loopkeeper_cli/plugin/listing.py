"""`kubectl loop list`."""

import fnmatch
import shutil
import sys
from typing import NamedTuple

from loopkeeper_api.labels import GROUP
from loopkeeper_api.meta import Json, find_condition
from loopkeeper_api.session import Phase, Session, Stage
from loopkeeper_api.text import one_line
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import Format, age, dollars, dump, note, painted, say, table
from loopkeeper_cli.plugin import sessions
from loopkeeper_cli.plugin.kubectl import SESSIONS, Kubectl

_HEAD = ("WORK ITEM", "STAGE", "PR", "COST", "AGE")
_WIDE = ("STATUS", "HARNESS", "PROFILE", "RESTARTS", "NODE", "TMUX", "RESOURCE")
_TITLE_WIDTH = 32
# In the order of the list, each with its colour. None is a session that the operator has not answered for.
_STAGES = {
    Stage.NEEDS_YOU: "yellow",
    Stage.IN_REVIEW: "green",
    Stage.IDLE: None,
    Stage.WORKING: None,
    Stage.QUEUED: None,
    None: None,
    Stage.CLOSED: "grey",
}
_RANKS = {stage: rank for rank, stage in enumerate(_STAGES)}


class Selection(NamedTuple):
    """With no stage or no repository, it takes any."""

    stages: frozenset[Stage]
    repositories: tuple[str, ...]

    @staticmethod
    def of(stages: list[str], repositories: list[str]) -> "Selection":
        known, asked = {stage.lower(): stage for stage in Stage}, []
        for word in _words(stages):
            if not (stage := known.get(word.replace("-", "").replace(" ", ""))):
                raise Failure(f'--stage: no stage "{word}"; known: {", ".join(Stage)}', 2)
            asked.append(stage)
        patterns = tuple(word.rstrip("/").removesuffix(".git") for word in _words(repositories))
        if bad := next((pattern for pattern in patterns if pattern.count("/") != 1 or "#" in pattern), None):
            raise Failure(
                f'--repo: "{bad}" is not a repository; write OWNER/REPO, or a pattern like octo/* or gitea:octo/*', 2
            )
        return Selection(frozenset(asked), patterns)

    def has(self, session: Session) -> bool:
        if self.stages and session.status.stage not in self.stages:
            return False
        repository = f"{session.item.owner}/{session.item.repo}".lower()
        patterns = (pattern.removeprefix(f"{session.item.provider}:") for pattern in self.repositories)
        return not self.repositories or any(fnmatch.fnmatchcase(repository, each) for each in patterns)


def _words(options: list[str]) -> list[str]:
    return [word.strip().lower() for option in options for word in option.split(",")]


class Row(NamedTuple):
    session: Session
    body: Json

    @staticmethod
    def of(body: Json, selection: Selection) -> "Row | None":
        return next((Row(s, body) for s in sessions.readable(Session, [body]) if selection.has(s)), None)

    @property
    def order(self) -> tuple[int, str, int]:
        item = self.session.item
        return _RANKS[self.session.status.stage], item.key.partition("#")[0], item.number

    def cells(self, output: Format | None) -> list[str]:
        session, status, seen = self.session, self.session.status, self.session.observed
        usage = status.observed.usage if status.observed else None
        cells = [
            str(session.item),
            status.stage,
            status.pull_request and "#" + status.pull_request.ref.rpartition("#")[2],
            dollars(usage.cost_usd) if usage and usage.cost_usd is not None else None,
            age(session.metadata.creation_timestamp),
        ]
        title = status.title or ""
        if output is Format.WIDE:
            activity = seen.activity if seen and status.phase is Phase.RUNNING else None
            cells += [activity or status.phase, status.harness or session.spec.harness, status.profile]
            cells += [str(seen.restarts if seen else 0), status.node_name, status.tmux_session, session.name]
        else:
            title = one_line(title, _TITLE_WIDTH)
        return [*(str(cell or "-") for cell in (*cells, title)), self.remark]

    @property
    def remark(self) -> str:
        session, status = self.session, self.session.status
        remarks = [status.note or sessions.standing(session)]
        if session.running and session.spec.paused and status.stage_reason != "Paused":
            remarks.append("paused")
        resumed = find_condition(status.conditions, "Resumed")
        if resumed and session.running and resumed.reason != "CannotResume":
            remarks.append(resumed.message)
        return "; ".join(remarks)


def show(kubectl: Kubectl, selection: Selection, output: Format | None) -> None:
    rows = ordered([row for body in kubectl.items(SESSIONS) if (row := Row.of(body, selection))])
    if output in (Format.JSON, Format.YAML):
        dump({"apiVersion": "v1", "kind": "List", "items": [_shown(row.body) for row in rows]}, output)
    elif not rows:
        note(_nothing(kubectl, selection))
    elif output is Format.NAME:
        print("\n".join(map(_name, rows)))
    else:
        print("\n".join(_lines(rows, output)))


def watch(kubectl: Kubectl, selection: Selection, output: Format | None) -> None:
    """On a terminal the list is redrawn. Anywhere else, a session is printed again whenever its line changes."""
    redraw = sys.stdout.isatty() and output in (None, Format.WIDE)
    rows: dict[str, Row] = {}
    parsed: dict[str, tuple[Json, Row | None]] = {}
    for turn, known in enumerate(kubectl.follow(SESSIONS)):
        parsed = {
            name: parsed[name] if name in parsed and parsed[name][0] is body else (body, Row.of(body, selection))
            for name, body in known.items()
        }
        before, rows = rows, {name: row for name, (_, row) in parsed.items() if row}
        if redraw:
            _draw(ordered(list(rows.values())), _nothing(kubectl, selection), output)
            continue
        changed = ordered([row for name, row in rows.items() if _differs(before.get(name), row, output)])
        if output in (None, Format.WIDE):
            for line in _lines(changed, output)[bool(turn) :]:
                print(line, flush=True)
            for name in before.keys() - rows.keys():
                say(f"{before[name].session.item}   {'Unlisted' if name in known else 'Deleted'}")
        else:
            for row in changed:
                if not dump(_shown(row.body), output):
                    say(_name(row))


def _draw(rows: list[Row], nothing: str, output: Format | None) -> None:
    columns, height = shutil.get_terminal_size()
    shown = rows if len(rows) <= height - 2 else rows[: max(height - 3, 1)]
    lines = _lines(shown, output, columns - 1) if rows else [nothing]
    if len(shown) < len(rows):
        lines.append(f"and {len(rows) - len(shown)} more")
    # Wrapping is off meanwhile, since a line with wide characters takes more columns than it has characters.
    print("\x1b[?7l\x1b[H" + "".join(f"{line}\x1b[K\n" for line in lines) + "\x1b[J\x1b[?7h", end="", flush=True)


def _differs(old: Row | None, new: Row, output: Format | None) -> bool:
    if old is None or old is new:
        return old is None
    return old.cells(output) != new.cells(output) if output in (None, Format.WIDE) else old.body != new.body


def ordered(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: row.order)


def _lines(rows: list[Row], output: Format | None, width: int | None = None) -> list[str]:
    head = [*_HEAD, *(_WIDE if output is Format.WIDE else ()), "TITLE", "NOTE"]
    first, *lines = (line[:width] for line in table([head, *(row.cells(output) for row in rows)]))
    return [first, *(painted(line, _STAGES[row.session.status.stage]) for line, row in zip(lines, rows, strict=True))]


def _shown(body: Json) -> Json:
    return body | {"metadata": {key: value for key, value in body["metadata"].items() if key != "managedFields"}}


def _name(row: Row) -> str:
    return f"workitemsession.{GROUP}/{row.session.name}"


def _nothing(kubectl: Kubectl, selection: Selection) -> str:
    if selection.stages or selection.repositories:
        return f"No such sessions in namespace {kubectl.namespace}."
    start = kubectl.hint("loop", "start", "OWNER/REPO#1")
    return f"No sessions in namespace {kubectl.namespace}. Start one with {start}."
