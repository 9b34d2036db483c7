"""Keeps the comments of a deleted session from saying that it works or asks. A restart forgets what is not done."""

import contextlib
from functools import partial

from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.session import Session, Stage
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.intake.index import current_item
from loopkeeper_operator.reports import questions
from loopkeeper_operator.reports.comments import hidden_key, signed
from loopkeeper_operator.reports.outbox import Outbox
from loopkeeper_operator.reports.pace import Priority
from loopkeeper_operator.reports.records import SessionRecords

_PATIENCE = 10.0  # it may be made again under its name, and then has the same comments
_STATUS = f"<p><b>{Stage.CLOSED}</b> · The session was deleted</p>"
_START_AGAIN = "Comment `/loop start` to start another."
_QUESTION = "**Not open any more:** the session was deleted."


class DeletedSessions:
    def __init__(self, records: SessionRecords, outbox: Outbox, config: LiveConfig) -> None:
        self._records, self._outbox, self._config = records, outbox, config

    def forget(self, session: Session) -> None:
        record = self._records.of(session)
        unended = [(asked.comment, asked.id) for asked in record.questions if not asked.ended]
        live = self._config.current.reports.status and record.shown.headline and not record.shown.closed
        for comment, question in [*unended, (record.announcement if live else None, None)]:
            if comment:
                edit = partial(self._edit, session, comment.id, question)
                self._outbox.put(f"deleted {session.name} {comment.id}", Priority.STATUS, edit, _PATIENCE)

    async def _edit(self, session: Session, id: int, question: str | None) -> None:
        forge, item = self._outbox.forge, current_item(session)
        if self._records.store.get(session.name) or not forge.hears(item):
            return
        with contextlib.suppress(Refused):
            if question:
                body = questions.ended(await forge.read(item, id), session, question, _QUESTION)
            else:
                body = signed(hidden_key("announcement", session), _STATUS, _START_AGAIN)
            await self._outbox.write(forge.edit(item, id, body))
