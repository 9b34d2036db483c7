"""The environment that a session's programs start in."""

import shlex
from collections.abc import Collection
from pathlib import Path

from loopkeeper_agent.workspace.secrets import Secrets

QUIET_TOOLS = {"GH_TELEMETRY": "false"}  # unless the config sets them

# Read in the session host, since a value may be a secret and must not be in an argument.
_HANDED = 'while IFS= read -r _line; do export "$_line"; done <{file}'
_PATH = 'export PATH={own_bin}:"$PATH"; export LOOPKEEPER_PATH="$PATH"'


def wrapper(
    secrets: Secrets | None, configured: Collection[str] = (), own_bin: Path | None = None, handed: Path | None = None
) -> list[str]:
    """Goes in front of a program, and ends by becoming it. `configured` names the variables that the config sets."""
    commands = secrets.commands(overridden=configured) if secrets else []
    if handed:
        commands.append(_HANDED.format(file=shlex.quote(str(handed))))
    if own_bin:
        commands.append(_PATH.format(own_bin=shlex.quote(str(own_bin))))
    return ["sh", "-c", "; ".join([*commands, 'exec "$@"']), "environment"] if commands else []
