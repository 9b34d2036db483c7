"""`loopkeeper local`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

local = typer.Typer(
    help="Run loopkeeper on this machine, with no cluster.", rich_markup_mode=None, no_args_is_help=True
)

Dir = Annotated[
    Path | None,
    typer.Option("--dir", metavar="DIR", help="Where its state is kept. By default ~/.local/state/loopkeeper."),
]


class StatusFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


@local.command()
def up(
    directory: Dir = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The config, which is then watched. By default the one used last time."),
    ] = None,
) -> None:
    """Start whatever is not running, and return when it is ready."""
    from loopkeeper_cli.local import startup
    from loopkeeper_cli.local.directory import LocalDir

    startup.up(LocalDir.at(directory), config)


@local.command()
def env(directory: Dir = None) -> None:
    """Print the export lines that point kubectl and tmux at it.

    Use it as `eval "$(loopkeeper local env)"`.
    """
    from loopkeeper_cli.local import report
    from loopkeeper_cli.local.directory import LocalDir

    report.exports(LocalDir.at(directory))


@local.command()
def status(
    directory: Dir = None,
    output: Annotated[
        StatusFormat, typer.Option("--output", "-o", metavar="FORMAT", help="table or json.")
    ] = StatusFormat.TABLE,
) -> None:
    """Show its processes. Exits with 1 unless all of them run."""
    from loopkeeper_cli.local import report
    from loopkeeper_cli.local.directory import LocalDir

    report.status(LocalDir.at(directory), as_json=output is StatusFormat.JSON)


@local.command()
def down(
    directory: Dir = None,
    purge: Annotated[
        bool,
        typer.Option("--purge", help="Also end every session and delete the directory, workspaces included."),
    ] = False,
) -> None:
    """Stop it. Resources and tmux sessions stay unless purged."""
    from loopkeeper_cli.local import shutdown
    from loopkeeper_cli.local.directory import LocalDir

    shutdown.down(LocalDir.at(directory), purge=purge)


secret = typer.Typer(
    help="Keep secrets through down and up, in files that only you can read.",
    rich_markup_mode=None,
    no_args_is_help=True,
)
local.add_typer(secret, name="secret")

SecretName = Annotated[str, typer.Argument(metavar="NAME", help="A variable's name, like API_TEST_DB or GH_TOKEN.")]


@secret.command("set")
def set_secret(name: SecretName, directory: Dir = None) -> None:
    """Store a secret. Its value is typed at a prompt or piped in."""
    from loopkeeper_cli.local import stored_secrets
    from loopkeeper_cli.local.directory import LocalDir

    stored_secrets.store(LocalDir.at(directory), name)


@secret.command("list")
def list_secrets(directory: Dir = None) -> None:
    """Show the secrets' names, and never their values."""
    from loopkeeper_cli.local import stored_secrets
    from loopkeeper_cli.local.directory import LocalDir

    stored_secrets.show(LocalDir.at(directory))


@secret.command("unset")
def unset_secret(name: SecretName, directory: Dir = None) -> None:
    """Remove a secret."""
    from loopkeeper_cli.local import stored_secrets
    from loopkeeper_cli.local.directory import LocalDir

    stored_secrets.remove(LocalDir.at(directory), name)
