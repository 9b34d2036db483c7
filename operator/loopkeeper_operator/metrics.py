"""The operator's Prometheus metrics."""

from functools import partial

from prometheus_client import Counter, Gauge, Histogram

from loopkeeper_api.message import Message
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.store import Change, Store
from loopkeeper_api.session import Activity, Phase, Session, Stage
from loopkeeper_api.turns import Question

SESSIONS = Gauge("loopkeeper_sessions", "Sessions by phase.", ["phase"])
NEEDING_INPUT = Gauge("loopkeeper_sessions_needing_input", "Sessions whose harness waits for a person.")
MESSAGES_WAITING = Gauge(
    "loopkeeper_messages_waiting", "Messages that are neither delivered, failed nor held on purpose."
)
MESSAGES_FINISHED = Counter("loopkeeper_messages_finished", "Messages that ended, by phase.", ["phase"])
DELIVERY_SECONDS = Histogram(
    "loopkeeper_message_delivery_seconds",
    "From a message's creation to its receipt.",
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600),
)
STAGES = Gauge("loopkeeper_sessions_by_stage", "Sessions by stage.", ["stage"])
QUESTION_SECONDS = Histogram(
    "loopkeeper_question_wait_seconds",
    "From a question to its answer or its end.",
    ["kind"],
    buckets=(10, 60, 300, 900, 3600, 4 * 3600, 24 * 3600),
)
OLDEST_QUESTION = Gauge("loopkeeper_oldest_question_seconds", "How long the oldest open question has waited.")
COST = Counter("loopkeeper_cost_dollars", "What sessions have spent, in US dollars.", ["profile"])
COST_TODAY = Gauge("loopkeeper_cost_today_dollars", "What the release has spent since midnight UTC.")
DAILY_BUDGET = Gauge("loopkeeper_daily_budget_dollars", "budget.perDay; +Inf if there is none.")


def measure(sessions: Store[Session], messages: Store[Message], clock: Clock) -> None:
    """Have the gauges count at each scrape. That runs in another thread, hence the copies."""

    def in_phase(phase: Phase) -> int:
        return sum(s.status.phase is phase for s in list(sessions.objects.values()))

    def at_stage(stage: Stage) -> int:
        return sum(s.status.stage is stage for s in list(sessions.objects.values()))

    def needing_input() -> int:
        reports = (s.observed for s in list(sessions.objects.values()))
        return sum(seen.activity is Activity.NEEDS_INPUT for seen in reports if seen)

    def waited(question: Question) -> float:
        return max(-clock.seconds_left(question.asked_at, 0), 0) if question.asked_at else 0

    def oldest_question() -> float:
        return max(map(waited, filter(None, map(_open_question, list(sessions.objects.values())))), default=0)

    def time_question(change: Change, session: Session, old: Session | None) -> None:
        before, after = _open_question(old), _open_question(session if change is Change.PUT else None)
        if before and not (after and after.id == before.id):
            QUESTION_SECONDS.labels(before.kind).observe(waited(before))

    for phase in Phase:
        SESSIONS.labels(phase).set_function(partial(in_phase, phase))
    for stage in Stage:
        STAGES.labels(stage).set_function(partial(at_stage, stage))
    NEEDING_INPUT.set_function(needing_input)
    OLDEST_QUESTION.set_function(oldest_question)
    MESSAGES_WAITING.set_function(lambda: sum(m.due for m in list(messages.objects.values())))
    sessions.listeners.append(time_question)


def _open_question(session: Session | None) -> Question | None:
    return session.observed.question if session and session.running and session.observed else None
