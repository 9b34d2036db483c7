"""Turns the objects that both forges have into what intake speaks of."""

from dataclasses import replace
from datetime import datetime

from loopkeeper_api.workitem import GITHUB, WorkItem
from loopkeeper_operator.forges.objects import Comment, CommitStatus, Issue, Review, User
from loopkeeper_operator.intake.events import CheckFailed, Checks, Head, Person, PullState, Said, Subject

FAILED = ("failure", "timed_out", "startup_failure", "error")


def person(user: User | None, item: WorkItem) -> Person | None:
    if user is None or user.login.lower() == "ghost":
        return None
    private = f"{user.id}+{user.login}@users.noreply.{item.server[1].partition(':')[0]}"
    return Person(user.login, user.is_bot, private if item.provider == GITHUB else user.email or "")


def subject(item: WorkItem, issue: Issue) -> Subject:
    return Subject(
        title=issue.title,
        body=issue.body or "",
        url=issue.html_url,
        author=person(issue.user, item),
        open=issue.state == "open",
        labels=tuple(label.name or "" for label in issue.labels),
        assignees=tuple(user.login for user in issue.assignees or () if user),
        comments=issue.comments,
        updated_at=issue.updated_at,
        closed_at=issue.closed_at,
        pull=_pull_state(issue),
        head=_head(issue),
    )


def _pull_state(issue: Issue) -> PullState | None:
    if not issue.is_pull:
        return None
    if issue.state == "open":
        return PullState.DRAFT if issue.draft else PullState.OPEN
    return PullState.MERGED if issue.merged_at or (issue.pull_request or {}).get("merged_at") else PullState.CLOSED


def _head(pull: Issue) -> Head | None:
    if not (head := pull.head):
        return None
    return Head(
        branch=head.ref,
        commit=head.sha,
        base=pull.base.ref,
        in_fork=not (head.repo and pull.base.repo and head.repo.id == pull.base.repo.id),  # a deleted fork has none
        is_default=head.repo is not None and head.repo.default_branch == head.ref,
    )


def handle(item: WorkItem, section: str, id: int) -> str:
    """A comment's path below /repos/. It names its forge, unless that is GitHub."""
    return f"{item.provider}:{item.owner}/{item.repo}/{section}/comments/{id}".removeprefix(f"{GITHUB}:")


def commented(item: WorkItem, comment: Comment, about: Subject | None) -> Said:
    return Said(
        item=item,
        at=comment.created_at,
        actor=person(comment.user, item),
        subject=about,
        kind="comment",
        id=comment.id,
        body=comment.body or "",
        url=comment.html_url,
        handle=handle(item, "issues", comment.id),
    )


def reviewed(item: WorkItem, review: Review, about: Subject | None, at: datetime) -> Said:
    """It has no handle: the REST API takes no reaction to a review."""
    return Said(
        item=item,
        at=review.submitted_at or at,
        actor=person(review.user, item),
        subject=about,
        kind="review",
        id=review.id,
        body=review.body or "",
        url=review.html_url,
        state=review.state.lower().replace("_", " "),
        review=review.id,
    )


def on_diff(item: WorkItem, comment: Comment, about: Subject | None, published: datetime) -> Said:
    """Without its thread and its line. It may have been drafted days before anybody else could see it."""
    return replace(
        commented(item, comment, about),
        at=published,
        kind="review-comment",
        review=comment.pull_request_review_id,
        path=comment.path,
        hunk=comment.diff_hunk,
    )


def status_failed(item: WorkItem, pull: Issue, status: CommitStatus) -> CheckFailed | None:
    if status.state not in FAILED:
        return None
    return CheckFailed(
        item=item,
        at=status.updated_at,
        check=status.context,
        commit=pull.head.sha if pull.head else "",
        conclusion=status.state,
        url=pull.html_url,
        summary="\n\n".join(filter(None, [status.description, status.target_url])),  # neither is the forge's own text
    )


def checks(results: list[str]) -> Checks | None:
    if any(result in FAILED for result in results):
        return Checks.FAILING
    if {"pending", "action_required", "cancelled", "stale"} & set(results):
        return Checks.PENDING
    return Checks.PASSING if results else None
