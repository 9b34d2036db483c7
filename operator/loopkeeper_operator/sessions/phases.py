"""A session's phase and conditions, derived from its placement and its agent's report. All pure."""

from datetime import datetime, timedelta

from loopkeeper_api.meta import Condition, find_condition
from loopkeeper_api.session import Observed, PaneState, Phase, Runner, Session, State
from loopkeeper_operator.scheduling.nodes import Health
from loopkeeper_operator.scheduling.placement import REFUSALS

_CLOCKS_DIFFER = timedelta(seconds=5)
_CLOSED = {State.RETAINED: Phase.RETAINED, State.KILLED: Phase.KILLED}


def _ready(phase: Phase, holds: bool | None, reason: str, message: str = "") -> tuple[Phase, Condition]:
    return phase, Condition.of("Ready", holds, reason, message)


def phase_and_ready(session: Session, scheduled: Condition, health: Health | None) -> tuple[Phase, Condition]:
    """Ready means that reality matches this generation's spec, whichever state it asks for."""
    state, seen, node = session.spec.state, session.observed, session.status.node_name
    if not node:
        if not session.running:
            return _ready(_CLOSED[state], True, scheduled.reason, scheduled.message)
        failed = scheduled.reason in REFUSALS
        return _ready(Phase.FAILED if failed else Phase.PENDING, False, scheduled.reason, scheduled.message)

    current = seen if seen and seen.generation == session.metadata.generation else None
    if current and state is State.KILLED and current.pane is PaneState.ABSENT and not current.problem:
        return _ready(Phase.KILLED, True, "Killed", "no tmux session and no process is left")
    if health is Health.SILENT:
        return _ready(Phase.UNKNOWN, None, "NodeSilent", f"the agent on node {node} has stopped reporting")
    if not current:
        phase = session.status.phase if seen else Phase.STARTING
        return _ready(phase, False, "Reconciling", f"waiting for the agent on node {node}")
    if cause := current.problem:
        if current.pane is None:
            return _ready(Phase.UNKNOWN, None, cause.reason, cause.message)
        return _ready(Phase.FAILED, False, cause.reason, cause.message)
    if state is State.RETAINED:
        return _ready(Phase.RETAINED, True, "Retained", "kept for reading; it takes no messages")
    if state is State.KILLED:
        return _ready(session.status.phase, False, "Stopping", "the harness is being stopped")
    return _while_running(session, current)


def _while_running(session: Session, seen: Observed) -> tuple[Phase, Condition]:
    if seen.released:
        return _ready(Phase.STARTING, False, "Moving", "stopped, to move to another node")
    if seen.suspended:
        return _ready(Phase.SUSPENDED, True, "Suspended", "a message or a writable attach wakes it")
    if seen.waiting:
        return _ready(Phase.STARTING, False, seen.waiting.reason, seen.waiting.message)
    if seen.retry_at:
        ended = f"exited with status {seen.last_exit.code}" if seen.last_exit else "keeps exiting"
        return _ready(Phase.BACKOFF, False, "Backoff", f"the harness {ended}; attach to read its output")
    if seen.pane is PaneState.LIVE or session.status.runner is Runner.PROCESS:
        return _ready(Phase.RUNNING, True, "Running")
    return _ready(Phase.STARTING, False, "Starting")


def attachable(session: Session, health: Health | None) -> bool:
    seen = session.observed
    if not seen or health is Health.SILENT:
        return False
    return bool(session.status.agent_pod) if seen.pane is None else seen.pane is not PaneState.ABSENT


def extra_conditions(session: Session, health: Health | None) -> list[Condition]:
    """Those that are there only while they have something to say."""
    found = []
    if (seen := session.observed) and seen.conversation:
        found.append(Condition.of("Resumed", False, seen.conversation.reason, seen.conversation.message))
    if health is Health.CORDONED and session.spec.state is not State.KILLED:
        reason, outlook = ("Moving", "moves once it is idle") if session.status.moving else ("Staying", "stays on it")
        if session.status.moving and seen and seen.pane is PaneState.LIVE and not seen.activity:
            outlook = "moves when its harness exits or is restarted, since that does not say when it is idle"
        message = f"node {session.status.node_name} is cordoned; the session {outlook}"
        found.append(Condition.of("NodeDraining", True, reason, message))
    return found


def stamped(conditions: list[Condition], session: Session, now: datetime) -> list[Condition]:
    """With this generation, and the time at which each status last changed."""

    def stamp(new: Condition) -> Condition:
        old = find_condition(session.status.conditions, new.type)
        since = old.last_transition_time if old and old.status == new.status else now
        if since and since > now + _CLOCKS_DIFFER:  # or all that counts from it would wait for a clock that was wrong
            since = now
        return new.model_copy(
            update={"observed_generation": session.metadata.generation, "last_transition_time": since}
        )

    return [stamp(condition) for condition in conditions]
