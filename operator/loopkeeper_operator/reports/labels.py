"""Keeps the forge's needsInputLabel on an item and its pull requests for as long as the session needs a person."""

from functools import partial

import structlog

from loopkeeper_api import workitem
from loopkeeper_api.config import Config
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.session import Activity, Session, Stage
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.intake.index import Sessions, current_item, linked_items
from loopkeeper_operator.reports.comments import is_talkative
from loopkeeper_operator.reports.outbox import Outbox
from loopkeeper_operator.reports.pace import Priority
from loopkeeper_operator.reports.records import Labeled, SessionRecords

log = structlog.get_logger()

_SETTLE = 1.0  # a question that is answered at once is not worth a label
_MOST_PULLS = 3  # the newest of those that are linked


def items_to_label(session: Session, config: Config) -> list[WorkItem]:
    if not is_talkative(config):
        waits = session.running and session.observed and session.observed.activity is Activity.NEEDS_INPUT
        return [current_item(session)] if waits else []
    if session.status.stage is not Stage.NEEDS_YOU:
        return []
    pull = session.status.pull_request
    ended = pull.ref.lower() if pull and pull.state in ("Merged", "Closed") else None
    return [current_item(session), *(item for item in linked_items(session)[-_MOST_PULLS:] if item.key != ended)]


class InputLabel:
    def __init__(self, records: SessionRecords, sessions: Sessions, outbox: Outbox, config: LiveConfig) -> None:
        self._records, self._sessions, self._outbox, self._config = records, sessions, outbox, config

    def consider(self, session: Session) -> None:
        if set(self._records.of(session).labels) != self._wanted(session):
            self._outbox.put(f"labels {session.name}", Priority.STATUS, partial(self._step, session.name), _SETTLE)

    def forget(self, session: Session) -> None:
        for label in self._records.of(session).labels:
            self._outbox.put(f"left label {label.item}", Priority.STATUS, partial(self._remove, label), _SETTLE)

    def _wanted(self, session: Session) -> set[Labeled]:
        forge = self._outbox.forge
        items = items_to_label(session, self._config.current) if forge.needs_input_label else []
        return {Labeled(item=str(i), name=forge.needs_input_label, done=True) for i in items if not forge.obstacle(i)}

    async def _step(self, name: str) -> None:
        """One label at a time."""
        session = self._sessions.get(name)
        if not session or not session.status.stage or self._outbox.forge.obstacle(session.item):
            return
        wanted, recorded = self._wanted(session), self._records.of(session).labels
        if stale := next((each for each in recorded if _done(each) not in wanted), None):
            await self._remove(stale)
            await self._note(session, stale, keep=False)
        elif missing := min(wanted.difference(recorded), key=lambda label: label.item, default=None):
            await self._note(session, missing.model_copy(update={"done": False}), keep=True)
            await self._send(missing, on=True)
            await self._note(session, missing, keep=True)
        if (latest := self._sessions.get(name)) and set(self._records.of(latest).labels) != self._wanted(latest):
            self._outbox.put(f"labels {name}", Priority.STATUS, partial(self._step, name))

    async def _remove(self, label: Labeled) -> None:
        item = workitem.parse(label.item)
        others = [*self._sessions.following(item), *self._sessions.linked_to(item)]
        if not any(_done(label) in self._wanted(other) for other in others):
            await self._send(label, on=False)

    async def _note(self, session: Session, label: Labeled, *, keep: bool) -> None:
        this = (label,) if keep else ()
        await self._records.update(
            session,
            lambda record: {"labels": (*(each for each in record.labels if _done(each) != _done(label)), *this)},
        )

    async def _send(self, label: Labeled, *, on: bool) -> None:
        try:
            await self._outbox.write(self._outbox.forge.label(workitem.parse(label.item), label.name, on=on))
        except Refused as error:
            log.warning("label.failed", work_item=label.item, error=str(error))


def _done(label: Labeled) -> Labeled:
    return label.model_copy(update={"done": True})
