"""`loopkeeper` and `kubectl loop`."""

import contextlib
import io
import os
import shlex
import signal
import sys
from pathlib import Path

import typer
from typer.core import TyperGroup

from loopkeeper_cli.commands import app
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local.commands import local
from loopkeeper_cli.options import CLUSTER_OPTIONS
from loopkeeper_cli.output import note

_COMPLETE = "_LOOPKEEPER_COMPLETE"
_NO_FILES = ":4"  # in kubectl's completion protocol

app.add_typer(local, name="local")


def program(*, plugin: bool = False) -> TyperGroup:
    """As with kubectl, the options that choose a cluster may stand before the command or after it."""
    root = typer.main.get_command(app)
    assert isinstance(root, TyperGroup)
    if plugin:  # a completion script for this name would replace kubectl's own
        root.params = [option for option in root.params if not str(option.name).endswith("_completion")]
    shared = [option for option in root.params if option.name in CLUSTER_OPTIONS]
    for command in root.commands.values():
        if not isinstance(command, TyperGroup):
            command.params.extend(shared)
    return root


def main() -> None:
    plugin = Path(sys.argv[0]).name.startswith("kubectl")
    name = "kubectl loop" if plugin else "loopkeeper"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a locale that lacks a transcript's characters
    # Through an exception, so that a port-forward or a watch that we started is ended too.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        sys.exit(program(plugin=plugin).main(prog_name=name, complete_var=_COMPLETE, standalone_mode=False))
    except Failure as failure:
        _give_up(str(failure), failure.code)
    except typer.TyperException as error:  # the command line is wrong
        context = getattr(error, "ctx", None)
        problem = error.format_message().rstrip(".?").replace(". Did you", "; did you")
        _give_up(f"{problem[:1].lower()}{problem[1:]}; see `{context.command_path if context else name} --help`", 2)
    except OSError as error:
        _give_up(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except Exception as error:  # like an answer from a later release, or from something that is no API server
        if os.environ.get("LOOPKEEPER_LOG_LEVEL") == "debug":
            raise
        fix = "use the plugin of the cluster's release, or set LOOPKEEPER_LOG_LEVEL=debug for a bug report"
        _give_up(f"unexpected {type(error).__name__}: {' '.join(str(error).split())[:300]}; {fix}", 1)


def _give_up(message: str, code: int) -> None:
    note(f"error: {message}")
    sys.exit(code)


def complete() -> None:
    """`kubectl_complete-loop`, which kubectl runs with the words typed so far."""
    words = sys.argv[1:] or [""]
    os.environ |= {
        _COMPLETE: "complete_bash",
        "COMP_WORDS": shlex.join(["loop", *words]),
        "COMP_CWORD": str(len(words)),
    }
    with contextlib.suppress(SystemExit):
        main()
    print(_NO_FILES)
