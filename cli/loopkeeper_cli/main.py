"""`loopkeeper` and `kubectl loop`."""

import sys

import typer

from loopkeeper_cli.failure import Failure
from loopkeeper_cli.local.commands import local

app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)
app.add_typer(local, name="local")


def main() -> None:
    try:
        app()
    except Failure as failure:
        print(f"error: {failure}", file=sys.stderr)
        sys.exit(failure.code)
