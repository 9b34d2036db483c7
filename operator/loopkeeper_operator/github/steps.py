"""What routing is given, and what it can decide."""

from dataclasses import dataclass, field
from datetime import datetime

from loopkeeper_api import workitem
from loopkeeper_api.labels import GROUP
from loopkeeper_api.meta import Json
from loopkeeper_api.session import Session
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.github.journal import Entry, Journal

MOVED_TO = f"{GROUP}/movedTo"  # on a session: what its item is called since a rename or a transfer
COMMENT = f"{GROUP}/comment"  # on a message: the API path of the comment that it came from
COMMENTED_AT = f"{GROUP}/commentedAt"  # on a message: when that was, in seconds since 1970


def moved_to(session: Session) -> WorkItem | None:
    try:
        return workitem.parse(ref) if (ref := session.metadata.annotations.get(MOVED_TO)) else None
    except ValueError:
        return None


@dataclass(frozen=True)
class Facts:
    """What the cluster holds about one event's item."""

    own: list[Session] = field(default_factory=list)  # for a rename: all that have to do with the repository
    sharing: list[Session] = field(default_factory=list)  # those that have it among their linked items
    closed_by_it: list[Session] = field(default_factory=list)  # of the issues that it says it closes
    remembered: Journal = field(default_factory=Journal)  # for an item that has no session, or has none any more
    closed_by_hand: dict[str, tuple[datetime, datetime]] = field(default_factory=dict)  # from, until; by resource
    account: str | None = None  # the operator's own login


@dataclass(frozen=True)
class Create:
    body: Json
    note: str
    item: WorkItem
    start: Entry


@dataclass(frozen=True)
class Update:
    session: Session
    patch: Json
    note: str


@dataclass(frozen=True)
class Send:
    body: Json
    note: str


@dataclass(frozen=True)
class Done:
    """Whatever the event asks for has been stored."""


@dataclass(frozen=True)
class Ignore:
    reason: str
    provisional: bool = False  # it rests on a cache that may be behind, or on an event that may be on its way
    remember: Entry | None = None


Step = Create | Update | Send | Done | Ignore
