"""What waits to go into a harness: a SessionMessage, the prompt, or a word of our own."""

from dataclasses import dataclass
from functools import cached_property

from loopkeeper_agent.delivery.ledger import LedgerEntry, message_id, message_key
from loopkeeper_agent.harness.base import Outgoing
from loopkeeper_agent.harness.text import clean
from loopkeeper_api.message import Message
from loopkeeper_api.session import Session

CARRY_ON, COMPACT, ANSWER = "carry on", "compact", "answer"


@dataclass(frozen=True)
class Input:
    id: str
    text: str
    title: str  # for events, which never hold the text
    kind: str = ""
    name: str | None = None  # of the SessionMessage
    uid: str = ""
    answers: str | None = None
    withdrawn: bool = False  # it is in flight, and no longer wanted

    @cached_property
    def outgoing(self) -> Outgoing:
        return Outgoing(self.id, clean(self.text), compact=self.kind == COMPACT)

    @cached_property
    def untried(self) -> LedgerEntry:
        return LedgerEntry(id=self.id, name=self.name, kind=self.kind)


def from_message(message: Message) -> Input:
    name, spec, text = message.name, message.spec, message.status.text
    return Input(
        id_of(message),
        spec.text if text is None else text,
        title=name,
        kind=ANSWER if spec.answers else "",
        name=name,
        uid=message.metadata.uid,
        answers=spec.answers,
    )


def id_of(message: Message) -> str:
    return message_id(message_key(message.name) + (message.spec.answers or ""), message.spec.text)


def prompt_id(session: Session, conversation_number: int) -> str:
    """What the operator adds to the prompt does not count, since a restored resource may get other additions."""
    key = f"prompt {session.name} {session.status.harness} {conversation_number}"
    return message_id(key, session.spec.prompt or "")


def prompt(session: Session, conversation_number: int) -> list[Input]:
    text = session.status.prompt_text or session.spec.prompt or ""
    return [Input(prompt_id(session, conversation_number), text, "the prompt")] if text.strip() else []


def carry_on(key: str, why: str) -> Input:
    text = f"{why} Carry on from where you stopped."
    return Input(message_id(f"carry on {key}", text), text, "the request to carry on", CARRY_ON)


def compact(key: str) -> Input:
    return Input(message_id(f"compact {key}", ""), "", "the request to compact", COMPACT)
