"""`kubectl loop pause`, `resume`, `interrupt`, `restart` and `close`."""

from datetime import UTC, datetime

from loopkeeper_api import labels
from loopkeeper_api.meta import Resource
from loopkeeper_api.session import Activity, Phase, Runner, Session, State
from loopkeeper_api.turns import LastTurn
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import Format, dump, say
from loopkeeper_cli.plugin import sessions
from loopkeeper_cli.plugin.kubectl import Kubectl


def report(resource: Resource, sentence: str, output: Format | None) -> None:
    kind = "WorkItemSession" if isinstance(resource, Session) else "SessionMessage"
    if not dump({"apiVersion": labels.API_VERSION, "kind": kind} | resource.wire(), output):
        say(f"{kind.lower()}.{labels.GROUP}/{resource.name}" if output is Format.NAME else sentence)


def set_paused(ref: str, kubectl: Kubectl, output: Format | None, *, paused: bool) -> None:
    session = sessions.change(kubectl, sessions.require(kubectl, ref), {"spec": {"paused": paused}})
    resume = kubectl.hint("loop", "resume", str(session.item))
    outcome = f"is paused. Messages wait until {resume}." if paused else "is resumed."
    report(session, f"{session.item} {outcome}", output)


def ask_restart(kubectl: Kubectl, session: Session) -> Session:
    return stamp(kubectl, session, labels.RESTARTED_AT)


def stamp(kubectl: Kubectl, session: Session, annotation: str) -> Session:
    return sessions.change(kubectl, session, {"metadata": {"annotations": {annotation: datetime.now(UTC).isoformat()}}})


def interrupt(ref: str, kubectl: Kubectl, seconds: float | None, output: Format | None) -> None:
    sessions.require_running(kubectl, before := sessions.require(kubectl, ref))
    # Also if it looks idle: the status may lag behind a turn that has just begun.
    session = stamp(kubectl, before, labels.INTERRUPTED_AT)
    if seconds is None or not _in_turn(session):
        report(session, f"{session.item} was told to end its turn, if one is running.", output)
        return
    earlier = _last_turn(before)
    # A waiting message may begin the next turn before anybody sees the session idle.
    session = sessions.wait(kubectl, session, lambda now: not _in_turn(now) or _last_turn(now) != earlier, seconds)
    report(session, f"The turn of {session.item} has ended.", output)


def _in_turn(session: Session) -> bool:
    return bool(session.observed and session.observed.activity in (Activity.BUSY, Activity.NEEDS_INPUT))


def _last_turn(session: Session) -> LastTurn | None:
    return session.observed.last_turn if session.observed else None


def restart(ref: str, kubectl: Kubectl, seconds: float | None, output: Format | None, *, fresh: bool) -> None:
    sessions.require_running(kubectl, before := sessions.require(kubectl, ref))
    session = stamp(kubectl, before, labels.FRESH_AT if fresh else labels.RESTARTED_AT)
    how = ", in a new conversation" * fresh
    if seconds is None or session.status.runner is Runner.PROCESS:
        report(session, f"The harness of {session.item} was told to restart{how}.", output)
        return

    def restarted(now: Session) -> bool:
        # Waking, and a first start, do not count as restarts.
        was_up = before.status.phase in (Phase.RUNNING, Phase.BACKOFF)
        if was_up and _restarts(now) == _restarts(before) and now.status.phase is not Phase.FAILED:
            return False
        return has_started(kubectl, now) and now.status.phase is Phase.RUNNING

    session = sessions.wait(kubectl, session, restarted, seconds)
    report(session, f"The harness of {session.item} is running again{how}.", output)


def has_started(kubectl: Kubectl, session: Session) -> bool:
    """Raises if it is clear that it will not."""
    sessions.require_running(kubectl, session)
    if not (condition := sessions.ready(session)) or condition.reason == "Reconciling":
        return False
    if session.status.phase is Phase.FAILED:
        raise Failure(f"{session.item} cannot start: {sessions.standing(session)}")
    if session.status.phase is Phase.BACKOFF:
        status = f" with status {seen.last_exit.code}" if (seen := session.observed) and seen.last_exit else ""
        logs = kubectl.hint("loop", "logs", str(session.item))
        raise Failure(f"the harness of {session.item} keeps exiting{status}; its output is in {logs}")
    return condition.status == "True"


def close(ref: str, kubectl: Kubectl, keep: bool | None, seconds: float | None, output: Format | None) -> None:
    session = sessions.require(kubectl, ref, links=False)
    state = State.RETAINED if keep else State.KILLED
    if keep is None:
        state = closed_state(kubectl) if session.running else session.spec.state
    session = sessions.change(kubectl, session, {"spec": {"state": state}})
    if seconds is not None:
        session = sessions.wait(kubectl, session, _settled, seconds)
    if state is State.RETAINED:
        outcome = f"Its terminal is kept: {kubectl.hint('loop', 'attach', str(session.item))}."
    else:
        outcome = f"Its transcript is kept: {kubectl.hint('loop', 'logs', str(session.item))}."
    report(session, f"{session.item} is {'being ' * (seconds is None)}{state}. {outcome}", output)


def closed_state(kubectl: Kubectl) -> State:
    from loopkeeper_cli.plugin.release import Release

    return State.RETAINED if Release(kubectl).config().tmux.keep_session_on_close else State.KILLED


def _settled(session: Session) -> bool:
    return bool((condition := sessions.ready(session)) and condition.status == "True")


def _restarts(session: Session) -> int:
    return session.observed.restarts if session.observed else 0
