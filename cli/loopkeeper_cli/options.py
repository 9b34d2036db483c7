"""The arguments and options that several commands have. Nothing slow is imported here: `--help` reads it."""

from typing import TYPE_CHECKING, Annotated

import typer

from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import Format

if TYPE_CHECKING:
    from loopkeeper_cli.plugin.kubectl import Kubectl

CLUSTER_OPTIONS = ("namespace", "context", "kubeconfig")


def remember(ctx: typer.Context, param: typer.CallbackParam, value: str | None) -> None:
    if value:
        ctx.meta[str(param.name)] = value


def connect(ctx: typer.Context) -> "Kubectl":
    from loopkeeper_cli.plugin.kubectl import Kubectl

    return Kubectl(*(ctx.meta.get(name) for name in CLUSTER_OPTIONS))


def one_ref(argument: str | None, option: str | None) -> str:
    if argument is not None and option is not None:
        raise Failure("the session is named twice; give either REF or --work-item", 2)
    if not (ref := (argument or option or "").strip()):
        raise Failure("name a session, like octo/repo#15; `kubectl loop list` shows them", 2)
    return ref


def _known_refs(ctx: typer.Context, incomplete: str) -> list[str]:
    from loopkeeper_cli.plugin import sessions

    try:
        found = sessions.everything(connect(ctx))
    except Failure:
        return []
    # Without the provider where it can go: bash splits a word at its colon.
    items = {str(session.item).removeprefix("" if session.item.host else "github:") for session in found}
    fitting = sorted(item for item in items if item.startswith(incomplete))
    return fitting or sorted(session.name for session in found if session.name.startswith(incomplete))


Ref = Annotated[
    str | None,
    typer.Argument(
        metavar="REF",
        help="The session: OWNER/REPO#NUMBER, a full ref, a URL or a resource's name.",
        autocompletion=_known_refs,
    ),
]
WorkItemOption = Annotated[
    str | None, typer.Option("--work-item", metavar="REF", help="In place of REF.", autocompletion=_known_refs)
]
Output = Annotated[Format | None, typer.Option("--output", "-o", metavar="FORMAT", help="wide, json, yaml or name.")]
Follow = Annotated[bool, typer.Option("--follow", "-f", help="Go on printing what is new.")]
ReadOnly = Annotated[bool, typer.Option("--read-only", "-r", help="Watch, without typing or resizing.")]
Wait = Annotated[bool, typer.Option("--wait/--no-wait", help="Return only when it has happened.")]
Timeout = Annotated[str, typer.Option(metavar="DURATION", help="How long to wait, like 90s, 1h30m or never.")]
