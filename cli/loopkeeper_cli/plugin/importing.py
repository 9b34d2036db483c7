"""`kubectl loop import`."""

from pathlib import Path

from loopkeeper_api import labels
from loopkeeper_api.names import as_tmux_name, tmux_name
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import Format, dump, note, say
from loopkeeper_cli.plugin import registry, sessions, starting
from loopkeeper_cli.plugin.kubectl import Kubectl, Refused
from loopkeeper_cli.plugin.release import Release

_WHICH = "name the-loop's registry, which by default is .the-loop/local, or .the-loop/sessions in older releases"
_LEFT_BEHIND = (
    "What does not carry over: conversations (each agent starts a new one, and waits for its first message),",
    "working directories with their unpushed changes, a session's model, effort and arguments,",
    "the-loop's tmux sessions with their scrollback, and its config.",
    "Stop the-loop, or both will answer the same comments.",
)
_UNPROMPTED = {labels.LOOK_UP: "false"}  # or each would start to work on its item anew


def run(directory: Path, kubectl: Kubectl, output: Format | None, *, dry_run: bool) -> None:
    if not directory.is_dir():
        raise Failure(f"{directory} is not a directory; {_WHICH}")
    files = sorted(directory.iterdir())
    if not any(map(_is_json, files)):
        raise Failure(f"{directory} has no .json file; {_WHICH}")
    config = Release(kubectl).config()
    taken = {session.item: f"it has the session {session.name}" for session in sessions.everything(kubectl)}
    tell = say if output in (None, Format.WIDE) else note
    made, bad = [], 0
    for path in files:
        if not _is_json(path):
            tell(f"skipped {path.name}: it is not a .json file")
            continue
        try:
            if not (entry := registry.read(path)):
                tell(f"skipped {path.name}: it is not about a work item")
                continue
            if entry.item in taken:
                tell(f"skipped {path.name}: {entry.item} is there already; {taken[entry.item]}")
                continue
            harness = entry.spec["harness"]
            if harness and harness not in config.harnesses and entry.spec["state"] == "running":
                raise ValueError(f"{config.no_such_harness(harness)}; add it, and import again")
            if not dry_run:
                starting.create(kubectl, entry.item, entry.spec, _UNPROMPTED)
        except (ValueError, Refused) as error:
            if isinstance(error, Refused) and error.reason not in ("Invalid", "AlreadyExists"):
                raise
            tell(f"skipped {path.name}: {error}")
            bad += 1
            continue
        taken[entry.item] = f"it came from {path.name}"
        made.append(starting.manifest(entry.item, entry.spec, _UNPROMPTED))
        tell(f"{'would import' if dry_run else 'imported'} {entry.item}: {_about(entry)}")
    if not dump({"apiVersion": "v1", "kind": "List", "items": made}, output) and output is Format.NAME:
        print("".join(f"workitemsession.loopkeeper.dev/{body['metadata']['name']}\n" for body in made), end="")
    for line in _LEFT_BEHIND if made else ():
        tell(line)
    if bad:
        raise Failure(f"{bad} of the files could not be imported; correct what is named above, and run this again")


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json" and not path.name.startswith(".") and path.is_file()


def _about(entry: registry.Entry) -> str:
    spec, name = entry.spec, tmux_name(entry.item)
    facts = ["paused" if spec["paused"] else spec["state"], spec["harness"] or "the default harness"]
    if spec["linkedItems"]:
        facts.append(f"linked to {', '.join(spec['linkedItems'])}")
    if entry.tmux_target not in (None, name):
        was = "recorded as" if as_tmux_name(str(entry.tmux_target)) == name else "in place of"
        facts.append(f"tmux name {name} ({was} {entry.tmux_target})")
    return ", ".join(facts)
