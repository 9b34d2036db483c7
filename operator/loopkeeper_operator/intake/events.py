"""What can happen on a forge, in one form whether a webhook told us or a poll."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Literal

from loopkeeper_api.names import digest
from loopkeeper_api.workitem import WorkItem


@dataclass(frozen=True)
class Person:
    """Wherever one is None, the account was deleted."""

    login: str
    bot: bool = False
    email: str = ""  # by which the forge credits commits to the account


class PullState(StrEnum):
    OPEN = "Open"
    DRAFT = "Draft"
    MERGED = "Merged"
    CLOSED = "Closed"


class Checks(StrEnum):
    PASSING = "Passing"
    FAILING = "Failing"
    PENDING = "Pending"


@dataclass(frozen=True, kw_only=True)
class Head:
    """What a pull request proposes."""

    branch: str
    commit: str
    base: str  # the branch that it is to be merged into
    in_fork: bool = False
    is_default: bool = False  # the branch is its repository's default branch


@dataclass(frozen=True, kw_only=True)
class Subject:
    """An issue or a pull request, as it was at `updated_at`."""

    title: str = ""
    body: str = ""
    url: str = ""
    author: Person | None = None
    open: bool = True
    labels: tuple[str, ...] = ()
    assignees: tuple[str, ...] = ()
    comments: int | None = None  # how many its conversation has, if the forge says
    updated_at: datetime
    closed_at: datetime | None = None
    pull: PullState | None = None  # None for an issue
    head: Head | None = None  # not every event shows a pull request's
    withheld: bool = False  # the body is left out, because somebody who is not heard may have changed it


@dataclass(frozen=True, kw_only=True)
class ItemEvent:
    item: WorkItem
    at: datetime
    actor: Person | None = None
    subject: Subject | None = None  # a polled comment comes without its issue
    polled: bool = False


@dataclass(frozen=True, kw_only=True)
class Labeled(ItemEvent):
    label: str


@dataclass(frozen=True, kw_only=True)
class Assigned(ItemEvent):
    assignee: str


class Closed(ItemEvent):
    """Also merged, or deleted."""


class Reopened(ItemEvent):
    pass


class Other(ItemEvent):
    """Something that asks for nothing. The poller's position moves past it."""


class Described(ItemEvent):
    """The item was opened or changed. A pull request may now belong to another session than before."""


@dataclass(frozen=True, kw_only=True)
class Edited(Described):
    """Only this part is the actor's. Somebody else may have changed the other."""

    part: Literal["title", "description"]
    text: str


@dataclass(frozen=True, kw_only=True)
class Transferred(ItemEvent):
    to: WorkItem


@dataclass(frozen=True, kw_only=True)
class Said(ItemEvent):
    kind: Literal["comment", "review", "review-comment"]
    id: int
    body: str
    url: str = ""
    handle: str | None = None  # by which the forge takes a reaction to it; it ends in /ID
    state: str = ""  # of a review
    review: int | None = None  # the id of the review that it is, or belongs to
    thread: int | None = None  # this and the rest are of a comment on a diff
    path: str = ""
    line: str = ""
    hunk: str = ""
    outdated: bool = False

    @property
    def key(self) -> str:
        return f"{self.kind}-{self.id}"


@dataclass(frozen=True, kw_only=True)
class CommentEdited(ItemEvent):
    """The actor is who edited it."""

    comment: Said


@dataclass(frozen=True, kw_only=True)
class CheckChanged(ItemEvent):
    """A check of a pull request began or ended."""

    commit: str


@dataclass(frozen=True, kw_only=True)
class CheckFailed(CheckChanged):
    check: str
    conclusion: str
    url: str = ""
    summary: str = ""
    run: int | None = None  # by which the forge finds its annotations and its log

    @property
    def key(self) -> str:
        return f"check-{digest(f'{self.commit} {self.check}', 16)}"


@dataclass(frozen=True, kw_only=True)
class PullRead(Described):
    """A pull request with what only a look-up shows."""

    checks: Checks | None = None
    failed: tuple[CheckFailed, ...] = ()
    conflicted: bool | None = None  # None while the forge is working it out


@dataclass(frozen=True, kw_only=True)
class Pushed(ItemEvent):
    """To a branch of the repository, whose item number 1 stands for it."""

    branch: str


@dataclass(frozen=True)
class Renamed:
    """A repository got another name or owner. Each name is that of its item number 1."""

    old: WorkItem
    new: WorkItem


Event = ItemEvent | Renamed
