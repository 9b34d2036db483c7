"""Posts the agent's last words where the message came from: one reply for each turn and place."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

from loopkeeper_api.message import Message
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.session import Session
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.intake.index import current_item
from loopkeeper_operator.intake.requests import Origin
from loopkeeper_operator.reports import quoting
from loopkeeper_operator.reports.comments import addressed, hidden_key, signed, well_before
from loopkeeper_operator.reports.forge import Comment, Place
from loopkeeper_operator.reports.outbox import Outbox
from loopkeeper_operator.reports.pace import Priority
from loopkeeper_operator.reports.records import MessageRecords, SessionRecord, SessionRecords, message_record

_GATHER = 0.3  # the messages of one turn get its reply one after the other
_KEPT = 20


@dataclass
class Owed:
    """A turn's reply in one place, and those whom it answers."""

    turn: str
    place: Place
    text: str
    began: datetime  # the turn began no earlier
    origins: list[Origin] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)  # those that do not yet say that they have had it
    prompt: bool = False  # the same for the prompt
    given: bool = False  # another message says that it has had it


def owed(session: Session, record: SessionRecord, messages: Iterable[Message]) -> list[Owed]:
    """In the order of their messages."""
    found: dict[tuple[str, Place], Owed] = {}

    def add(origin: Origin, turn: str, text: str, began: datetime, had_it: bool) -> Owed:
        item = current_item(session) if origin.place == session.item else origin.place
        place = Place(item, origin.thread)
        reply = found.setdefault((turn, place), Owed(turn, place, text, began))
        reply.origins.append(origin)
        reply.given |= had_it
        return reply

    seen = session.status.observed
    if (words := seen and seen.prompt_reply) and (origin := Origin.of(session)):
        began = session.metadata.creation_timestamp
        add(origin, words.turn, words.text, began, record.prompt_replied).prompt = not record.prompt_replied
    for message in sorted(messages, key=lambda message: message.status.sequence or 0):
        now = message.status
        if now.turn and now.reply and (origin := Origin.of(message)):
            had_it = message_record(message).replied
            reply = add(origin, now.turn, now.reply, now.released_at or origin.at, had_it)
            reply.messages += [] if had_it else [message]
    return [reply for reply in found.values() if reply.prompt or reply.messages]


class Replies:
    def __init__(
        self, sessions: SessionRecords, messages: MessageRecords, outbox: Outbox, config: LiveConfig, events: Recorder
    ) -> None:
        self._sessions, self._messages, self._outbox = sessions, messages, outbox
        self._config, self._events = config, events

    def consider(self, session: Session) -> None:
        seen = session.status.observed
        if seen and seen.prompt_reply and not self._sessions.of(session).prompt_replied and Origin.of(session):
            self._put(session.name)

    def consider_message(self, message: Message) -> None:
        if message.status.reply and not message_record(message).replied and Origin.of(message):
            self._put(message.spec.session)

    def _put(self, name: str) -> None:
        self._outbox.put(f"replies {name}", Priority.REPLY, partial(self._reply, name), _GATHER)

    async def _reply(self, name: str) -> float | None:
        session = self._sessions.store.get(name)
        due = owed(session, self._sessions.of(session), self._messages.store.find(name)) if session else []
        forge = self._outbox.forge
        if not session or not (reply := next((each for each in due if each.place.item.forge == forge.provider), None)):
            return None
        wanted = self._config.current.reports.replies and forge.hears(reply.place.item)
        if wanted and forge.obstacle(reply.place.item):
            return None  # until the credentials change
        # One that is not wanted is settled too, or switching replies on would post all of the past.
        if wanted and reply.text.strip() and not reply.given:
            try:
                await self._post(session, reply)
            except Refused as error:
                self._events.emit(session, "report.refused", f"a reply was not posted: {error}", warning=True)
        if reply.prompt:
            await self._sessions.update(session, lambda _: {"prompt_replied": True})
        for message in reply.messages:
            await self._messages.update(message, lambda _: {"replied": True})
        return 0

    async def _post(self, session: Session, reply: Owed) -> None:
        place = reply.place
        key = hidden_key("reply", session, reply.turn, reply.origins[0].item, place.thread)
        look = self._already_said(session, reply, key)
        if not await self._outbox.recover(key, look, inherited=self._sessions.is_inherited(session)):
            body = signed(key, addressed(reply.origins, "The agent says:"), quoting.quoted(reply.text)[0])
            await self._outbox.post(place, key, body)

    async def _already_said(self, session: Session, reply: Owed, key: str) -> Comment | None:
        """This very reply, or a comment that the agent has posted by itself in the turn."""
        counted = self._sessions.of(session).agent_comments
        since = well_before(min(origin.at for origin in reply.origins))
        own = []
        async for comment in self._outbox.forge.comments(reply.place, since):
            if comment.ours and key in comment.body:
                return comment
            if comment.by_agent and comment.posted.at >= reply.began and comment.posted.id not in counted:
                own.append(comment)
        if own:
            ids = (*counted, *(comment.posted.id for comment in own))[-_KEPT:]
            await self._sessions.update(session, lambda _: {"agent_comments": ids})
        return own[0] if own else None
