"""Reads a webhook's payload as events."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from pydantic import BaseModel

from loopkeeper_api.forge_config import ForgeConfig
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forges import translation
from loopkeeper_operator.forges.github.objects import CheckRun, Comment
from loopkeeper_operator.forges.github.translation import check_failed, commented_on_diff
from loopkeeper_operator.forges.objects import Issue, Label, Repository, Review, User
from loopkeeper_operator.forges.translation import person
from loopkeeper_operator.forges.webhooks import NotRouted, required
from loopkeeper_operator.intake.events import (
    Assigned,
    CheckChanged,
    Closed,
    CommentEdited,
    Described,
    Edited,
    Event,
    Labeled,
    Pushed,
    Renamed,
    Reopened,
    Said,
    Subject,
    Transferred,
)

_ON_ANY_ITEM = ("labeled", "assigned", "closed", "reopened", "edited")
ROUTED = {
    "issues": (*_ON_ANY_ITEM, "deleted", "transferred"),
    "pull_request": (*_ON_ANY_ITEM, "opened", "synchronize", "ready_for_review", "converted_to_draft"),
    "issue_comment": ("created", "edited"),
    "pull_request_review": ("submitted", "edited"),
    "pull_request_review_comment": ("created", "edited"),
    "check_run": ("created", "completed"),
    "repository": ("renamed", "transferred"),
}


class _Sender(BaseModel):
    username: str | None = None  # only Gitea's has one


class _Outline(BaseModel):
    action: str = ""
    ref: str | None = None
    sender: _Sender | None = None


class _Changes(BaseModel):
    title: dict[str, str | None] | None = None  # from
    body: dict[str, str | None] | None = None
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
    assignee: User | None = None
    comment: Comment | None = None
    review: Review | None = None
    check_run: CheckRun | None = None
    changes: _Changes | None = None


def read_events(kind: str, document: bytes, config: ForgeConfig, now: datetime) -> Sequence[Event]:
    """Raises NotRouted, or ValueError if the document is not what GitHub sends."""
    outline = _Outline.model_validate_json(document)
    action, branch = outline.action, (outline.ref or "").partition("refs/heads/")[2]
    if outline.sender and outline.sender.username:
        raise ValueError("it comes from Gitea, whose webhooks go to /webhook/gitea")
    if kind == "ping":
        raise NotRouted("pong; the address and the secret are right")
    if action not in ROUTED.get(kind, ()) and not (kind == "push" and branch):
        raise NotRouted(f"loopkeeper does not act on {'.'.join(filter(None, [kind, action]))[:100]}")
    payload = _Payload.model_validate_json(document)
    if kind == "push":
        return [Pushed(item=config.item(payload.repository.full_name), at=now, branch=branch)]
    if kind == "repository":
        return [_renamed(payload, config)]
    if kind == "check_run":
        return _checks(payload, config, now)
    issue = required(payload.pull_request or payload.issue, "issue or pull_request")
    item = config.item(payload.repository.full_name, issue.number)
    subject = translation.subject(item, issue)
    if kind in ("issues", "pull_request"):
        return _edits(item, subject, payload) or [_item_changed(action, item, subject, payload, config)]
    said = _said(kind, item, subject, payload)
    if action != "edited":
        return [said]
    if not (payload.changes and payload.changes.body):
        raise NotRouted("it was edited, but its text is the same")
    at = (payload.comment and payload.comment.updated_at) or subject.updated_at
    return [CommentEdited(item=item, at=at, actor=person(payload.sender, item), subject=subject, comment=said)]


def _said(kind: str, item: WorkItem, subject: Subject, payload: _Payload) -> Said:
    if kind == "pull_request_review":
        return translation.reviewed(item, required(payload.review, "review"), subject, subject.updated_at)
    comment = required(payload.comment, "comment")
    if kind == "issue_comment":
        return translation.commented(item, comment, subject)
    return commented_on_diff(item, comment, subject, comment.changed_at)


def _edits(item: WorkItem, subject: Subject, payload: _Payload) -> list[Event]:
    changes = payload.changes or _Changes()
    edited = partial(Edited, item=item, at=subject.updated_at, actor=person(payload.sender, item), subject=subject)
    title: list[Event] = [edited(part="title", text=subject.title)] if changes.title else []
    return title + ([edited(part="description", text=subject.body)] if changes.body else [])


def _item_changed(action: str, item: WorkItem, subject: Subject, payload: _Payload, config: ForgeConfig) -> Event:
    at, actor = subject.updated_at, person(payload.sender, item)
    match action:
        case "labeled":
            label = (payload.label and payload.label.name) or ""
            return Labeled(item=item, at=at, actor=actor, subject=subject, label=label)
        case "assigned":
            assignee = payload.assignee.login if payload.assignee else ""
            return Assigned(item=item, at=at, actor=actor, subject=subject, assignee=assignee)
        case "closed":
            return Closed(item=item, at=subject.closed_at or at, actor=actor, subject=subject)
        case "deleted":
            return Closed(item=item, at=at, actor=actor, subject=subject)
        case "reopened":
            return Reopened(item=item, at=at, actor=actor, subject=subject)
        case "transferred":
            changes = required(payload.changes, "changes")
            repository = required(changes.new_repository, "changes.new_repository")
            number = required(changes.new_issue, "changes.new_issue").number
            return Transferred(item=item, at=at, to=config.item(repository.full_name, number))
    return Described(item=item, at=at, subject=subject)


def _checks(payload: _Payload, config: ForgeConfig, now: datetime) -> Sequence[Event]:
    run, repository = required(payload.check_run, "check_run"), payload.repository
    # The list also holds pull requests that forks have opened among themselves from this branch.
    ours = [pull for pull in run.pull_requests if not pull.base.repo or pull.base.repo.id == repository.id]
    if not ours:
        raise NotRouted("the check names no pull request of this repository")
    items = (config.item(repository.full_name, pull.number) for pull in ours)
    return [check_failed(i, run) or CheckChanged(item=i, at=now, commit=run.head_sha) for i in items]


def _renamed(payload: _Payload, config: ForgeConfig) -> Renamed:
    changes, new = payload.changes or _Changes(), payload.repository
    owner = next((account.login for account in changes.owner.get("from", {}).values()), new.owner_name)
    name = changes.repository.get("name", {}).get("from", new.name)
    return Renamed(config.item(f"{owner}/{name}"), config.item(new.full_name))
