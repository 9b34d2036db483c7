"""The operator's Prometheus metrics."""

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
    """Sessions are counted as they change, so that a scrape need not go through them all."""
    questions: dict[str, Question] = {}

    def waited(question: Question) -> float:
        return max(-clock.seconds_left(question.asked_at, 0), 0) if question.asked_at else 0

    def changed(change: Change, session: Session, old: Session | None) -> None:
        was, now = _counted_in(old), _counted_in(session if change is Change.PUT else None)
        for gauge in was ^ now:
            gauge.inc(1 if gauge in now else -1)
        before, after = questions.pop(session.name, None), _open_question(session) if change is Change.PUT else None
        if after:
            questions[session.name] = after
        if before and not (after and after.id == before.id):
            QUESTION_SECONDS.labels(before.kind).observe(waited(before))

    for gauge in (*map(SESSIONS.labels, Phase), *map(STAGES.labels, Stage), NEEDING_INPUT):
        gauge.set(0)
    for session in sessions.objects.values():
        changed(Change.PUT, session, None)
    # A scrape runs in another thread, hence the copies.
    OLDEST_QUESTION.set_function(lambda: max(map(waited, list(questions.values())), default=0))
    MESSAGES_WAITING.set_function(lambda: sum(m.due for m in list(messages.objects.values())))
    sessions.listeners.append(changed)


def _counted_in(session: Session | None) -> set[Gauge]:
    if not session:
        return set()
    gauges = {SESSIONS.labels(session.status.phase)}
    if session.status.stage:
        gauges.add(STAGES.labels(session.status.stage))
    if (seen := session.observed) and seen.activity is Activity.NEEDS_INPUT:
        gauges.add(NEEDING_INPUT)
    return gauges


def _open_question(session: Session) -> Question | None:
    return session.observed.question if session.running and session.observed else None
