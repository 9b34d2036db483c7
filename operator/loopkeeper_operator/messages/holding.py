"""Which messages wait for a look-up, become part of another, or are held for a later one. Pure."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from loopkeeper_api.message import Message, MessagePhase, Progress
from loopkeeper_api.meta import Json
from loopkeeper_api.names import digest, resource_name
from loopkeeper_api.session import MAX_TEXT, Session
from loopkeeper_operator.intake import requests
from loopkeeper_operator.intake.handling import Handling, carried_by, covered_by
from loopkeeper_operator.intake.requests import Origin, is_held

LOOKING_UP = "LookingUp"
MERGED = "Merged"
DROPPED = ("Outdated", "Repeated", "Expired")  # on purpose: nothing went wrong

MAX_BOT_ROUNDS = 5
MAX_HELD = 100
HELD_SECONDS = 7 * 86400
REOPEN_SECONDS = 10  # "Comment and reopen" is two events, and the comment comes first

_MAX_CARRIED = 60_000
_CLOSED = (
    "The session is closed, so the agent has not read your comment. "
    "It will if you reopen this or comment `/loop start` within a week."
)
_BOT_LIMIT = (
    f"The agent has answered {MAX_BOT_ROUNDS} reviews by bots in a row, so it gets no more of them by themselves. "
    "Comment here, and it gets them with your comment."
)


def pending(reason: str, message: str) -> Progress:
    return Progress(reason=reason, message=message)


def failed(reason: str, message: str) -> Progress:
    return Progress(phase=MessagePhase.FAILED, reason=reason, message=message)


def text_of(message: Message) -> str:
    return message.spec.text if message.status.text is None else message.status.text


@dataclass
class Holds:
    """One pass over one session's messages. Ask about them in their order."""

    session: Session
    messages: list[Message]
    now: datetime
    again: float = math.inf  # seconds until the mere passing of time changes something
    notices: list[Json] = field(default_factory=list)  # to create before the statuses are written
    _looking_up: bool = False
    _aside: list[Message] = field(default_factory=list)  # what waits for the next message
    _released: set[str] = field(default_factory=set)  # in this pass

    def of(self, message: Message) -> Progress | None:
        """For a message that no node has had. None if nothing here keeps it back."""
        handling = Handling.of(message)
        if settled := self._merged(message, handling) or self._dropped(message, handling):
            return settled
        if not self.session.running:
            waits = handling.after_close or handling.aside or message.status.reason == "BotLimit"
            return self._expired(message) or self._while_closed(message, handling) if waits else None
        if handling.aside:
            return self._set_aside(message, pending("HeldForNext", "it goes along with the next message"))
        self._looking_up |= bool(handling.look_up) and message.status.text is None
        if self._looking_up or self.session.status.prompt_pending:
            return pending(LOOKING_UP, "the operator is looking up what belongs to it, or to a message before it")
        if handling.review_bot and self._bot_rounds(message) >= MAX_BOT_ROUNDS:
            self._tell(message, "BotLimit", self._last_by_person(message), _BOT_LIMIT)
            limit = pending(
                "BotLimit", f"after {MAX_BOT_ROUNDS} reviews by bots, it goes along with a person's message"
            )
            return self._set_aside(message, limit)
        return None

    def release(self, message: Message) -> tuple[str | None, list[str]]:
        """Its status.text with the messages that go along, and their keys."""
        self._released.add(message.name)
        by_person = _by_person(message)
        along = [held for held in self._aside if by_person or not Handling.of(held).review_bot]
        if not along:
            return message.status.text, []
        self._aside = [held for held in self._aside if held not in along]
        room, texts = min(_MAX_CARRIED, MAX_TEXT - len(text_of(message)) - 500), list[str]()
        for held in reversed(along):
            if (room := room - len(text_of(held)) - 10) < 0:
                break
            texts.insert(0, text_of(held))
        if left_out := len(along) - len(texts):
            texts.insert(0, f"({left_out} earlier ones are left out for length; they are on the item's page.)")
        parts = ["Earlier, and so far not passed on to you:", *texts, "The new message:", text_of(message)]
        whole = "\n\n".join(parts)
        return whole if len(whole) <= MAX_TEXT else message.status.text, [Handling.of(held).key for held in along]

    def _merged(self, message: Message, handling: Handling) -> Progress | None:
        if self.session.status.prompt_text and handling.key in covered_by(self.session):
            return Progress(phase=MessagePhase.DELIVERED, reason=MERGED, message="it is part of the first message")
        carrier = message
        for _ in range(2):  # a review's comment can be part of a review that goes along with another message
            carrier = self._carriers.get(Handling.of(carrier).key, carrier)
        if carrier is message:
            return None
        if carrier.status.text == "":
            return _outdated()
        phase = MessagePhase.DELIVERED if carrier.status.phase is MessagePhase.DELIVERED else MessagePhase.PENDING
        return Progress(phase=phase, reason=MERGED, message=f"it is part of the message {carrier.name}")

    @cached_property
    def _carriers(self) -> dict[str, Message]:
        """By key, the message whose text holds it. One that failed has given back what it held."""
        carriers: dict[str, Message] = {}
        for message in self.messages:
            status = message.status
            if status.text == "" or (status.text and status.phase is not MessagePhase.FAILED):
                keys = [*covered_by(message), *(carried_by(message) if status.released_at else ())]
                carriers |= dict.fromkeys(set(keys) - {Handling.of(message).key}, message)
        return carriers

    def _dropped(self, message: Message, handling: Handling) -> Progress | None:
        if message.status.text == "":
            return _outdated()
        if handling.edits:
            earlier = (Handling.of(other) for other in self._before(message))
            last = next((other for other in earlier if handling.edits in (other.key, other.edits)), None)
            if last and last.words == handling.words:
                return failed("Repeated", "an earlier message has the same words")
        return None

    def _while_closed(self, message: Message, handling: Handling) -> Progress:
        closed = f"{self.session.name} is {self.session.spec.state}; it is delivered if the session is continued"
        if not handling.after_close or handling.aside:
            return pending("HeldForNext", closed)
        if self._wait(message, REOPEN_SECONDS):
            return pending("AwaitingReopen", closed)
        origin = Origin.of(message)
        self._tell(message, "SessionClosed", f"{origin and origin.author} {self.session.status.closed_at}", _CLOSED)
        return pending("SessionClosed", closed)

    def _set_aside(self, message: Message, progress: Progress) -> Progress:
        if expired := self._expired(message):
            return expired
        self._aside.append(message)
        return progress

    def _expired(self, message: Message) -> Progress | None:
        if not self._wait(message, HELD_SECONDS) or message.name in self._too_many:
            return failed(
                "Expired", f"a message is held for {HELD_SECONDS // 86400} days, and only the last {MAX_HELD}"
            )
        return None

    @cached_property
    def _too_many(self) -> set[str]:
        held = (m for m in self._newest_first if not m.finished and not m.due)
        return {message.name for message in list(held)[MAX_HELD:]}

    def _wait(self, message: Message, seconds: float) -> bool:
        """Whether it is younger than that."""
        if (left := seconds - (self.now - message.metadata.creation_timestamp).total_seconds()) > 0:
            self.again = min(self.again, left)
        return left > 0

    def _tell(self, message: Message, reason: str, occasion: str, text: str) -> None:
        """Once for each occasion, when a message is first held for this reason."""
        if message.status.reason != reason and (origin := Origin.of(message)):
            name = f"{resource_name(self.session.item)}-notice-{digest(f'{reason} {occasion}', 16)}"
            if not origin.author and (asker := Origin.of(self.session)):
                origin = origin.model_copy(update={"author": asker.author, "thread": None})
            self.notices.append(requests.notice(name, self.session.name, origin, text))

    def _bot_rounds(self, message: Message) -> int:
        rounds = 0
        for other in self._before(message):
            if other.status.released_at or other.name in self._released:
                if _by_person(other):
                    break
                rounds += Handling.of(other).review_bot
        return rounds

    def _last_by_person(self, message: Message) -> str:
        return next((m.name for m in self._before(message) if m.status.released_at and _by_person(m)), "")

    def _before(self, message: Message) -> list[Message]:
        """Newest first."""
        return self._newest_first[self._places[message.name] + 1 :]

    @cached_property
    def _newest_first(self) -> list[Message]:
        return sorted((message for message in self.messages if not is_held(message)), key=accepted, reverse=True)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {message.name: place for place, message in enumerate(self._newest_first)}


def accepted(message: Message) -> tuple[float, datetime, int]:
    """Until we first write to a message, its version is its place in the API server's commit order."""
    return message.status.sequence or math.inf, message.metadata.creation_timestamp, message.version


def _by_person(message: Message) -> bool:
    handling = Handling.of(message)
    return not (handling.news or handling.review_bot)


def _outdated() -> Progress:
    return failed("Outdated", "the check failed on a commit that is no longer the pull request's head")
