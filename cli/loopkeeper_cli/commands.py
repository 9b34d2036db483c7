"""The command line. Each command imports its work when it runs, which keeps `--help` and completion quick."""

from pathlib import Path
from typing import Annotated, Any

import typer

from loopkeeper_cli.failure import Failure
from loopkeeper_cli.options import (
    Follow,
    Output,
    ReadOnly,
    Ref,
    Timeout,
    Wait,
    WorkItemOption,
    connect,
    one_ref,
    remember,
)

app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)

_SHARED: dict[str, Any] = {"callback": remember, "expose_value": False}


@app.callback(invoke_without_command=True)
def root(
    ctx: typer.Context,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="The namespace.", **_SHARED)
    ] = None,
    context: Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig's context.", **_SHARED)] = None,
    kubeconfig: Annotated[str | None, typer.Option(metavar="FILE", help="The kubeconfig.", **_SHARED)] = None,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Watch, steer and read back coding agents: one tmux session for each work item."""
    if version:
        from importlib import metadata

        print(f"loopkeeper {metadata.version('loopkeeper')}")
        raise typer.Exit
    if not ctx.invoked_subcommand:
        print(ctx.get_help())


@app.command("list")
def list_(
    ctx: typer.Context,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep the list up to date.")] = False,
    stage: Annotated[
        list[str] | None,
        typer.Option("--stage", metavar="STAGE", help="Only these: NeedsYou, InReview, Idle, Working, Queued, Closed."),
    ] = None,
    repo: Annotated[
        list[str] | None, typer.Option(metavar="OWNER/REPO", help="Only this repository's. * stands for anything.")
    ] = None,
    output: Output = None,
) -> None:
    """List the sessions, those that need a person first."""
    from loopkeeper_cli.plugin import listing

    selection = listing.Selection.of(stage or [], repo or [])
    (listing.watch if watch else listing.show)(connect(ctx), selection, output)


@app.command()
def describe(ctx: typer.Context, ref: Ref = None, work_item: WorkItemOption = None, output: Output = None) -> None:
    """Show where a session stands: its question, last words, pull request and cost."""
    from loopkeeper_cli.plugin import describing, sessions

    ref, kubectl = one_ref(ref, work_item), connect(ctx)
    describing.show(kubectl, sessions.require(kubectl, ref), output)


@app.command()
def start(
    ctx: typer.Context,
    ref: Annotated[
        str | None, typer.Argument(metavar="REF", help="The work item, like octo/repo#15, a URL or jira:PROJ-7.")
    ] = None,
    work_item: WorkItemOption = None,
    harness: Annotated[
        str | None, typer.Option(metavar="NAME", help="A harness of the config. By default the profile's.")
    ] = None,
    profile: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A profile that serves the repository. By default the best match."),
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The model. By default the profile's.")] = None,
    budget: Annotated[str | None, typer.Option(metavar="DOLLARS", help="The most that it may spend.")] = None,
    priority: Annotated[
        int | None, typer.Option(metavar="NUMBER", help="Of the sessions that wait, the highest starts first.")
    ] = None,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The first message, or - to read it from standard input.")
    ] = None,
    announce: Annotated[bool, typer.Option(help="Whether a new session is announced on its work item.")] = True,
    attach: Annotated[bool, typer.Option("--attach", help="Attach once it runs.")] = False,
    wait: Wait = True,
    timeout: Timeout = "5m",
    output: Output = None,
) -> None:
    """Start a session, or continue a closed one.

    If the item has a session already, a new prompt is sent to it as a message.
    """
    from loopkeeper_cli.plugin import attaching, budgets, messages, sessions, starting, steering

    ref, seconds = one_ref(ref, work_item), sessions.duration(timeout)
    text = None if prompt is None else messages.read_text(prompt)
    if attach:
        attaching.require_terminal()
    dollars = None if budget is None else budgets.read_dollars(budget)
    choices = {"harness": harness, "profile": profile, "model": model, "budget": dollars, "priority": priority}
    kubectl = connect(ctx)
    session = starting.start(kubectl, ref, choices, text, announce=announce)
    if wait or attach:
        session = starting.wait_started(kubectl, session, seconds)
    steering.report(session, starting.outcome(kubectl, session, hint=not attach), output)
    if attach:
        attaching.attach(kubectl, session, read_only=False)


@app.command()
def attach(ctx: typer.Context, ref: Ref = None, work_item: WorkItemOption = None, read_only: ReadOnly = False) -> None:
    """Open a session's terminal. Ctrl-b d detaches.

    The session may be live, exited or retained. A suspended one wakes, unless you only watch.
    """
    from loopkeeper_cli.plugin import attaching, sessions

    ref, kubectl = one_ref(ref, work_item), connect(ctx)
    attaching.attach(kubectl, sessions.require(kubectl, ref), read_only=read_only)


@app.command()
def send(
    ctx: typer.Context,
    ref: Ref = None,
    text: Annotated[
        str | None, typer.Argument(metavar="TEXT", help="The message, or - to read it from standard input.")
    ] = None,
    work_item: WorkItemOption = None,
    name: Annotated[
        str | None, typer.Option("--id", metavar="NAME", help="Names the message, so that a repeat sends nothing.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Return only when the harness has it.")] = False,
    reply: Annotated[
        bool, typer.Option("--reply", help="Wait for the end of the turn, and print its last words.")
    ] = False,
    timeout: Timeout = "10m",
    output: Output = None,
) -> None:
    """Send a message to a session's harness."""
    from loopkeeper_cli.plugin import messages, sessions

    if work_item is not None and text is None:
        ref, text = None, ref
    ref, seconds = one_ref(ref, work_item), sessions.duration(timeout)
    if text is None:
        raise Failure("there is nothing to send; give the text after the session, or - for standard input", 2)
    text, kubectl = messages.read_text(text), connect(ctx)
    session = sessions.require(kubectl, ref)
    messages.send(kubectl, session, text, name, seconds if wait or reply else None, output, reply=reply)


@app.command()
def answer(
    ctx: typer.Context,
    ref: Ref = None,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TEXT", help="allow, allow always, deny and why, an option's number, or your own words."
        ),
    ] = None,
    work_item: WorkItemOption = None,
    question: Annotated[
        str | None, typer.Option(metavar="ID", help="Answer only this question. `describe` shows its id.")
    ] = None,
    wait: Wait = True,
    timeout: Timeout = "2m",
    output: Output = None,
) -> None:
    """Answer the question that a session's agent asks.

    The first answer wins. If the question has gone meanwhile, the answer applies to no other.
    """
    from loopkeeper_cli.plugin import answering, messages, sessions

    if work_item is not None and ref is not None:
        words, ref = [ref, *(words or [])], None
    ref, seconds = one_ref(ref, work_item), sessions.duration(timeout)
    if not words:
        raise Failure("there is no answer; give it after the session, like allow, deny or 2", 2)
    text, kubectl = messages.read_text(" ".join(words)), connect(ctx)
    answering.answer(kubectl, sessions.require(kubectl, ref), text, question, seconds if wait else None, output)


@app.command()
def interrupt(
    ctx: typer.Context,
    ref: Ref = None,
    work_item: WorkItemOption = None,
    wait: Wait = True,
    timeout: Timeout = "1m",
    output: Output = None,
) -> None:
    """End the turn that is running. The session stays, and takes the next message."""
    from loopkeeper_cli.plugin import sessions, steering

    seconds = sessions.duration(timeout)
    steering.interrupt(one_ref(ref, work_item), connect(ctx), seconds if wait else None, output)


@app.command()
def budget(
    ctx: typer.Context,
    ref: Ref = None,
    amount: Annotated[
        str | None, typer.Argument(metavar="DOLLARS", help="The new total, or `default` for the config's.")
    ] = None,
    work_item: WorkItemOption = None,
    output: Output = None,
) -> None:
    """Show or set the most that a session may spend.

    A session that has passed its budget carries on once that is raised.
    """
    from loopkeeper_cli.plugin import budgets

    if work_item is not None and amount is None:
        ref, amount = None, ref
    budgets.show_or_set(one_ref(ref, work_item), connect(ctx), amount, output)


@app.command()
def pause(ctx: typer.Context, ref: Ref = None, work_item: WorkItemOption = None, output: Output = None) -> None:
    """Hold a session's messages back. None is dropped."""
    from loopkeeper_cli.plugin import steering

    steering.set_paused(one_ref(ref, work_item), connect(ctx), output, paused=True)


@app.command()
def resume(ctx: typer.Context, ref: Ref = None, work_item: WorkItemOption = None, output: Output = None) -> None:
    """Deliver a paused session's messages again."""
    from loopkeeper_cli.plugin import steering

    steering.set_paused(one_ref(ref, work_item), connect(ctx), output, paused=False)


@app.command()
def restart(
    ctx: typer.Context,
    ref: Ref = None,
    work_item: WorkItemOption = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start a new conversation in the same workspace.")] = False,
    wait: Wait = True,
    timeout: Timeout = "2m",
    output: Output = None,
) -> None:
    """Restart a session's harness. Its conversation continues, unless you ask for a fresh one."""
    from loopkeeper_cli.plugin import sessions, steering

    seconds = sessions.duration(timeout)
    steering.restart(one_ref(ref, work_item), connect(ctx), seconds if wait else None, output, fresh=fresh)


@app.command()
def close(
    ctx: typer.Context,
    ref: Ref = None,
    work_item: WorkItemOption = None,
    keep_tmux: Annotated[bool, typer.Option("--keep-tmux", help="Keep the terminal for reading.")] = False,
    kill_tmux: Annotated[bool, typer.Option("--kill-tmux", help="End the harness and the terminal.")] = False,
    wait: Wait = True,
    timeout: Timeout = "2m",
    output: Output = None,
) -> None:
    """Close a session. Its transcript and workspace stay.

    By default the config's tmux.keepSessionOnClose decides whether the terminal is kept.
    """
    from loopkeeper_cli.plugin import sessions, steering

    if keep_tmux and kill_tmux:
        raise Failure("--keep-tmux and --kill-tmux contradict each other; give one", 2)
    keep, seconds = keep_tmux if keep_tmux or kill_tmux else None, sessions.duration(timeout)
    steering.close(one_ref(ref, work_item), connect(ctx), keep, seconds if wait else None, output)


@app.command()
def logs(
    ctx: typer.Context,
    ref: Ref = None,
    work_item: WorkItemOption = None,
    follow: Follow = False,
    tail: Annotated[int | None, typer.Option(metavar="LINES", min=0, help="Only this many of the last lines.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="The recorded bytes, for a file or a pipe.")] = False,
) -> None:
    """Print a session's transcript as text.

    It covers every run of the harness, and is still there when the session is killed or deleted.
    """
    from loopkeeper_cli.plugin import logs

    if raw and tail is not None:
        raise Failure("--raw has no lines for --tail to count; pipe it through `tail -c`", 2)
    logs.show(one_ref(ref, work_item), connect(ctx), follow=follow, tail=tail, raw=raw)


@app.command()
def events(
    ctx: typer.Context, ref: Ref = None, work_item: WorkItemOption = None, follow: Follow = False, output: Output = None
) -> None:
    """Tell what has happened to a session.

    Its whole history comes from its node. Without REF, this shows all sessions' recent Kubernetes Events.
    """
    from loopkeeper_cli.plugin import events

    if ref is None and work_item is None:
        events.of_all(connect(ctx), output, follow=follow)
    else:
        events.of_one(one_ref(ref, work_item), connect(ctx), output, follow=follow)


@app.command()
def web(
    ctx: typer.Context,
    ref: Ref = None,
    work_item: WorkItemOption = None,
    read_only: ReadOnly = False,
    node: Annotated[str | None, typer.Option(metavar="NAME", help="Without REF: only this node's sessions.")] = None,
    port: Annotated[
        int | None,
        typer.Option("--port", metavar="PORT", min=1, max=65535, help="The local port. By default a free one."),
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Serve on this address of yours, for a phone on a private network.")
    ] = "127.0.0.1",
) -> None:
    """Serve the board to your browser, until Ctrl-C.

    With REF, the address opens that session. Its terminal needs webTerminal.enabled in the config.
    """
    from loopkeeper_cli.plugin import web

    ref = None if ref is None and work_item is None else one_ref(ref, work_item)
    if ref and node:
        raise Failure("a session is on one node; give either REF or --node", 2)
    web.serve(connect(ctx), ref, node, listen, port or 0, read_only=read_only)


@app.command()
def doctor(ctx: typer.Context, ref: Ref = None, work_item: WorkItemOption = None, output: Output = None) -> None:
    """Check the installation, and say how to fix what is wrong.

    With REF, it also says which profile that work item gets, and why.
    Exits with 1 if a check fails. A warning is about something that you may not need.
    """
    from loopkeeper_cli.plugin import doctor

    ref = None if ref is None and work_item is None else one_ref(ref, work_item)
    doctor.examine(connect(ctx), ref, output)


@app.command("import")
def import_(
    ctx: typer.Context,
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="the-loop's registry: one JSON file an item.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and change nothing.")] = False,
    output: Output = None,
) -> None:
    """Create sessions from the-loop's registry.

    Items that have a session are left alone, so it can be run again. Exits with 1 if a file could not be read.
    """
    from loopkeeper_cli.plugin import importing

    importing.run(directory, connect(ctx), output, dry_run=dry_run)
