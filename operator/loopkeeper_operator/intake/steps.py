"""What routing can decide."""

from dataclasses import dataclass

from loopkeeper_api.labels import GROUP
from loopkeeper_api.meta import Json
from loopkeeper_api.session import Session
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.intake.journal import JournalEntry

COMMENT = f"{GROUP}/comment"  # on a message: the handle of the comment that it came from
COMMENTED_AT = f"{GROUP}/commentedAt"  # on a message: when that was, in seconds since 1970


@dataclass(frozen=True)
class Create:
    body: Json
    note: str
    remember: JournalEntry  # for the item's history, here and below


@dataclass(frozen=True)
class Update:
    session: Session
    patch: Json
    note: str
    remember: JournalEntry | None = None


@dataclass(frozen=True)
class Send:
    body: Json
    note: str


@dataclass(frozen=True)
class Done:
    """Whatever the event asks for has been stored."""

    remember: JournalEntry | None = None


@dataclass(frozen=True)
class Ignore:
    reason: str
    provisional: bool = False  # it rests on a cache that may be behind, or on an event that may be on its way
    remember: JournalEntry | None = None
    otherwise: Send | None = None  # stored if the reason stands, so that the author is told

    @staticmethod
    def no_session(item: WorkItem, remember: JournalEntry | None = None) -> "Ignore":
        return Ignore(f"{item} has no session", provisional=True, remember=remember)


Step = Create | Update | Send | Done | Ignore
