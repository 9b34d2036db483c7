"""Posts what the author of a comment is to be told: the answer to a command, or why an answer did not count."""

from functools import partial

import structlog

from loopkeeper_api.message import Message, MessagePhase
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.intake.requests import Origin
from loopkeeper_operator.reports import quoting
from loopkeeper_operator.reports.comments import addressed, hidden_key, is_talkative, signed, well_before
from loopkeeper_operator.reports.forge import Place
from loopkeeper_operator.reports.outbox import Outbox
from loopkeeper_operator.reports.pace import Priority
from loopkeeper_operator.reports.records import MessageRecords, message_record

log = structlog.get_logger()

QUESTION_GONE = "That question is not open any more, so your answer did nothing."


def untold(message: Message) -> str | None:
    record, status = message_record(message), message.status
    if record.told:
        return None
    if not (message.spec.answers and status.phase is MessagePhase.FAILED):
        return record.notice
    if status.reason == "QuestionGone":
        return QUESTION_GONE
    return f"Your answer did nothing:\n\n{quoting.quoted(status.message or status.reason or '')[0]}"


class Notices:
    def __init__(self, records: MessageRecords, outbox: Outbox, config: LiveConfig) -> None:
        self._records, self._outbox, self._config = records, outbox, config

    def consider_message(self, message: Message) -> None:
        if untold(message) and (origin := Origin.of(message)) and origin.place.forge == self._outbox.forge.provider:
            self._outbox.put(f"notice {message.name}", Priority.REPLY, partial(self._post, message.name))

    async def _post(self, name: str) -> None:
        message = self._records.store.get(name)
        if not message or not (text := untold(message)) or not (origin := Origin.of(message)):
            return
        forge, key, posted = self._outbox.forge, hidden_key("notice", message), None
        if is_talkative(self._config.current) and forge.hears(origin.place):
            if forge.obstacle(origin.place):
                return  # until the credentials change
            place, body = Place(origin.place, origin.thread), signed(key, addressed([origin], text))
            inherited = self._records.is_inherited(message)
            try:
                posted = await self._outbox.post_once(place, key, body, well_before(origin.at), inherited=inherited)
            except Refused as error:
                log.warning("report.refused", work_item=origin.item, message=f"{name} was not answered: {error}")
        await self._records.update(message, lambda _: {"told": True, "comment": posted})
