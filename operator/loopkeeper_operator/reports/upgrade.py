"""Keeps quiet about sessions from before there were reports, until something happens to them."""

from loopkeeper_api import labels
from loopkeeper_api.names import digest
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_api.runtime.queue import WorkQueue
from loopkeeper_api.session import Session, Stage
from loopkeeper_operator import needs
from loopkeeper_operator.reports.records import SessionRecord, SessionRecords

# An upgrade itself can cause these, for all sessions at once.
_OF_THE_UPGRADE = ("NodeSilent", "HostUnreachable", "HostError", "TmuxMismatch")


def dormancy(session: Session, record: SessionRecord) -> str | None:
    """What record.dormant should be: a digest of how we found the session, or None once there is news."""
    status = session.status
    if record.dormant is None or not status.stage:
        return record.dormant
    found = digest(f"{status.stage_reason} {session.metadata.annotations.get(labels.RESTARTED_AT)}")
    if not record.dormant:
        return found if session.running else ""
    return None if found != record.dormant and _is_news(session, record) else record.dormant


def _is_news(session: Session, record: SessionRecord) -> bool:
    now, reason = session.status.stage, session.status.stage_reason
    if now is not Stage.NEEDS_YOU:
        return now is Stage.CLOSED or reason == "Busy"
    # An agent that has just been upgraded reports how the last turn ended, however long ago.
    turn = session.observed.last_turn if session.observed else None
    if turn and reason in (turn.reason, needs.ASKED_IN_WORDS):
        return bool(turn.ended_at and record.met and turn.ended_at >= record.met)
    return reason not in _OF_THE_UPGRADE


class OldSessions:
    def __init__(self, records: SessionRecords) -> None:
        self._records = records
        self.queue = WorkQueue("old sessions", self._reconcile, workers=2, expected=(KubeError,))

    def consider(self, session: Session) -> None:
        record = self._records.of(session)
        if dormancy(session, record) != record.dormant:
            self.queue.add(session.name)

    async def _reconcile(self, name: str) -> None:
        if session := self._records.store.get(name):
            await self._records.update(session, lambda record: {"dormant": dormancy(session, record)})
