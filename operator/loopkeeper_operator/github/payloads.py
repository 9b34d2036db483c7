"""Reads a webhook's payload as events."""

from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel

from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.github import events
from loopkeeper_operator.github.events import Closed, Event, Labeled, PullDescribed, Renamed, Reopened, Transferred
from loopkeeper_operator.github.objects import CheckRun, Comment, Issue, Label, Repository, Review, User

T = TypeVar("T")

ROUTED = {
    "issues": ("labeled", "closed", "deleted", "reopened", "transferred"),
    "pull_request": ("labeled", "closed", "reopened", "opened", "edited", "synchronize", "ready_for_review"),
    "issue_comment": ("created",),
    "pull_request_review": ("submitted",),
    "pull_request_review_comment": ("created",),
    "check_run": ("completed",),
    "repository": ("renamed", "transferred"),
}


class NotRouted(Exception):
    """Says why a well-formed payload holds no event."""


class _Action(BaseModel):
    action: str = ""


class _Changes(BaseModel):
    new_issue: Issue | None = None
    new_repository: Repository | None = None
    repository: dict[str, dict[str, str]] = {}  # name.from
    owner: dict[str, dict[str, User]] = {}  # from.user or from.organization


class _Payload(BaseModel):
    repository: Repository
    sender: User | None = None
    issue: Issue | None = None
    pull_request: Issue | None = None
    label: Label | None = None
    comment: Comment | None = None
    review: Review | None = None
    check_run: CheckRun | None = None
    changes: _Changes | None = None


def read_events(kind: str, document: bytes, host: str) -> Sequence[Event]:
    """Raises NotRouted, or ValueError if the document is not what GitHub sends."""
    action = _Action.model_validate_json(document).action
    if kind == "ping":
        raise NotRouted("pong; the address and the secret are right")
    if action not in ROUTED.get(kind, ()):
        raise NotRouted(f"loopkeeper does not act on {'.'.join(filter(None, [kind, action]))[:100]}")
    payload = _Payload.model_validate_json(document)
    if kind == "repository":
        return [_renamed(payload, host)]
    if kind == "check_run":
        return _failed_checks(payload, host)
    subject = _required(payload.pull_request or payload.issue, "issue or pull_request")
    item = events.in_repository(host, payload.repository.full_name, subject.number)
    match kind:
        case "issue_comment":
            return [events.commented(item, _required(payload.comment, "comment"), subject)]
        case "pull_request_review":
            return [events.reviewed(item, _required(payload.review, "review"), subject)]
        case "pull_request_review_comment":
            comment = _required(payload.comment, "comment")
            return [events.commented_on_diff(item, comment, subject, comment.updated_at or comment.created_at)]
    return [_item_changed(action, item, subject, payload, host)]


def _item_changed(action: str, item: WorkItem, subject: Issue, payload: _Payload, host: str) -> Event:
    at, actor = subject.updated_at, payload.sender
    match action:
        case "labeled":
            label = (payload.label and payload.label.name) or ""
            return Labeled(item=item, at=at, actor=actor, subject=subject, label=label)
        case "closed":
            return Closed(item=item, at=subject.closed_at or at, actor=actor, subject=subject)
        case "deleted":
            return Closed(item=item, at=at, actor=actor, subject=subject)
        case "reopened":
            return Reopened(item=item, at=at, actor=actor, subject=subject)
        case "transferred":
            changes = _required(payload.changes, "changes")
            repository = _required(changes.new_repository, "changes.new_repository")
            number = _required(changes.new_issue, "changes.new_issue").number
            return Transferred(item=item, at=at, to=events.in_repository(host, repository.full_name, number))
    return PullDescribed(item=item, at=at, subject=subject)


def _failed_checks(payload: _Payload, host: str) -> Sequence[Event]:
    run, repository = _required(payload.check_run, "check_run"), payload.repository
    # The list also holds pull requests that forks have opened among themselves from this branch.
    ours = [pull for pull in run.pull_requests if not pull.base.repo or pull.base.repo.id == repository.id]
    if not ours:
        raise NotRouted("the check names no pull request of this repository")
    items = (events.in_repository(host, repository.full_name, pull.number) for pull in ours)
    if not (failed := [event for item in items if (event := events.check_failed(item, run))]):
        raise NotRouted("the check did not fail")
    return failed


def _renamed(payload: _Payload, host: str) -> Renamed:
    changes, new = payload.changes or _Changes(), payload.repository
    owner = next((account.login for account in changes.owner.get("from", {}).values()), new.owner_name)
    name = changes.repository.get("name", {}).get("from", new.name)
    return Renamed(events.in_repository(host, f"{owner}/{name}"), events.in_repository(host, new.full_name))


def _required(value: T | None, name: str) -> T:
    if value is None:
        raise ValueError(f"it has no {name}")
    return value
