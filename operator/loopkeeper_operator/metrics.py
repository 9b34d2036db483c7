"""The operator's Prometheus metrics."""

from functools import partial

from prometheus_client import Counter, Gauge, Histogram

from loopkeeper_api.session import Activity, Phase
from loopkeeper_operator.state import OperatorState

SESSIONS = Gauge("loopkeeper_sessions", "Sessions by phase.", ["phase"])
NEEDING_INPUT = Gauge("loopkeeper_sessions_needing_input", "Sessions whose harness waits for a person.")
MESSAGES_WAITING = Gauge("loopkeeper_messages_waiting", "Messages that are neither delivered nor failed.")
MESSAGES_FINISHED = Counter("loopkeeper_messages_finished", "Messages that ended, by phase.", ["phase"])
DELIVERY_SECONDS = Histogram(
    "loopkeeper_message_delivery_seconds",
    "From a message's creation to its receipt.",
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600),
)


def measure(state: OperatorState) -> None:
    """Have the gauges count at each scrape. That runs in another thread, hence the copies."""

    def in_phase(phase: Phase) -> int:
        return sum(s.status.phase is phase for s in list(state.sessions.objects.values()))

    def needing_input() -> int:
        reports = (s.observed for s in list(state.sessions.objects.values()))
        return sum(seen.activity is Activity.NEEDS_INPUT for seen in reports if seen)

    for phase in Phase:
        SESSIONS.labels(phase).set_function(partial(in_phase, phase))
    NEEDING_INPUT.set_function(needing_input)
    MESSAGES_WAITING.set_function(lambda: sum(not m.finished for m in list(state.messages.objects.values())))
