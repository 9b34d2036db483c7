"""`kubectl loop attach`."""

import os
import subprocess
import sys

from loopkeeper_api.session import PaneState, Phase, Runner, Session, State
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import note
from loopkeeper_cli.plugin import nodes, sessions, steering
from loopkeeper_cli.plugin.kubectl import Kubectl

_PATIENCE = 300
# Any other terminal emulates xterm, whose description, unlike its own, is sure to be installed on the node.
_OWN_KIND = ("screen", "tmux", "linux", "vt")


def require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise Failure("attaching needs a terminal; from a script, use `kubectl loop logs` and `kubectl loop send`")


def attach(kubectl: Kubectl, session: Session, *, read_only: bool) -> None:
    require_terminal()
    session = with_terminal(kubectl, session, read_only=read_only)
    node = nodes.named(kubectl, str(session.status.node_name))
    if remark := _remark(session, read_only):
        note(remark)
    if "TMUX" in os.environ:
        note("You are inside another tmux. To detach from this one only: Ctrl-b Ctrl-b d.")
    if not node.local:
        node.ask("version")  # once the terminal is raw, kubectl's errors can no longer be read and explained
    term = os.environ.get("TERM", "")
    # -E keeps the user's SSH agent and display out of the session's environment.
    tmux = ["-u", "-N", "attach-session", "-E", *(["-r"] if read_only else []), "-t", f"={session.status.tmux_session}"]
    argv, env = node.command("tmux", *tmux, term=term if term.startswith(_OWN_KIND) else "xterm-256color")
    with subprocess.Popen(argv, env=env) as client:
        try:
            code = client.wait()
        finally:
            client.terminate()
    if code:
        raise Failure(f"the terminal of {session.item} was lost; attach again, or see {kubectl.hint('loop', 'list')}")


def with_terminal(kubectl: Kubectl, session: Session, *, read_only: bool) -> Session:
    """The session once it has a tmux session, if it is about to get one."""
    logs = kubectl.hint("loop", "logs", str(session.item))

    def attachable(now: Session) -> bool:
        if now.spec.state is State.KILLED:
            raise Failure(f"the session of {now.item} is killed, so it has no terminal; read it with {logs}")
        if (now.status.runner or now.spec.runner) is Runner.PROCESS:
            raise Failure(f"the session of {now.item} has the process runner, so no terminal; read it with {logs}")
        if not now.status.agent_pod and sessions.ready(now):
            if now.status.phase in (Phase.FAILED, Phase.UNKNOWN):
                raise Failure(f"the session of {now.item} has no terminal: {sessions.standing(now)}")
            if not now.running or (read_only and now.status.phase is Phase.SUSPENDED):
                raise Failure(f"the session of {now.item} is {now.status.phase.lower()} with no terminal; see {logs}")
        return bool(now.status.agent_pod)

    if attachable(session):
        return session
    if session.status.phase is Phase.SUSPENDED:  # with tmux.remainOnExit off, there is no pane whose visitor wakes it
        session = steering.ask_restart(kubectl, session)
    return sessions.wait(kubectl, session, attachable, _PATIENCE)


def _remark(session: Session, read_only: bool) -> str | None:
    if not session.running:
        return f"{session.item} is closed. Its terminal is kept for reading, and it takes no messages."
    if session.status.phase is Phase.SUSPENDED:
        return f"{session.item} is suspended" + (", and watching leaves it so." if read_only else "; waking it.")
    if (seen := session.observed) and seen.pane is PaneState.DEAD:
        return f"The harness of {session.item} is not running. This is its last output."
    return None
