"""What a session's stage and note say about its sandbox's pod. Pure."""

from dataclasses import replace
from datetime import UTC, datetime

from loopkeeper_api.runtime.queue import soonest
from loopkeeper_api.sandbox_pods import WAITING_FOR_POD
from loopkeeper_api.session import Stage
from loopkeeper_api.text import one_line
from loopkeeper_operator.needs import CRASH_LOOP
from loopkeeper_operator.scheduling.pod import FAILED, UNSCHEDULABLE, Notice
from loopkeeper_operator.sessions.stage import MAX_NOTE, Standing

_AUTOSCALER_PATIENCE = 300
_ENDING_SHOWN = 600  # seconds; the session resumes at once, and nobody would see a note that lasted only until then


def with_pod(found: Standing, obstacle: Notice | None, ending: Notice | None, now: datetime) -> Standing:
    def left(notice: Notice, seconds: float) -> float:
        return max(seconds - (now - notice.since).total_seconds(), 0)

    cause = obstacle or (ending if ending and ending.reason == FAILED else None)
    if cause and found.reason in (WAITING_FOR_POD, "SaveFailed"):
        patient = cause.reason == UNSCHEDULABLE and found.stage is not Stage.NEEDS_YOU
        patience = left(cause, _AUTOSCALER_PATIENCE) if patient else 0
        note = one_line(cause.message[0].upper() + cause.message[1:], MAX_NOTE)
        return Standing(Stage.QUEUED if patience else Stage.NEEDS_YOU, cause.reason, note, patience or None)
    has_own_news = found.stage in (Stage.NEEDS_YOU, Stage.CLOSED) and found.reason != CRASH_LOOP
    if ending and not has_own_news and (shown := left(ending, _ENDING_SHOWN)):
        note = f"{found.note}; at {ending.since.astimezone(UTC):%H:%M} UTC {ending.message}"
        return replace(found, note=one_line(note, MAX_NOTE), again=soonest(found.again, shown))
    return found
