"""Turns GitHub's objects into what intake speaks of."""

from datetime import datetime

from loopkeeper_api.workitem import GITHUB_HOST, WorkItem
from loopkeeper_operator.forges.github.objects import CheckRun, Comment, CommitStatus, Issue, Review, User
from loopkeeper_operator.intake.events import CheckFailed, Checks, Head, Person, PullState, Said, Subject

_FAILED = ("failure", "timed_out", "startup_failure", "error")


def in_repository(host: str, full_name: str, number: int = 1) -> WorkItem:
    """Raises ValueError if it is not the name of a repository."""
    if full_name.count("/") != 1:
        raise ValueError(f"{full_name[:200]!r} is not OWNER/REPO")
    owner, repo = full_name.split("/")
    return WorkItem.github(owner, repo, number, host)


def person(user: User | None, item: WorkItem) -> Person | None:
    if user is None or user.login == "ghost":
        return None
    host = (item.github_host or GITHUB_HOST).partition(":")[0]
    return Person(user.login, user.is_bot, f"{user.id}+{user.login}@users.noreply.{host}")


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
        handle=f"{item.owner}/{item.repo}/issues/comments/{comment.id}",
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


def commented_on_diff(item: WorkItem, comment: Comment, about: Subject | None, published: datetime) -> Said:
    """It was created when it was drafted, which can be days before anybody else could see it."""
    outdated = comment.line is None and comment.original_line is not None
    first, last = (
        (comment.original_start_line, comment.original_line) if outdated else (comment.start_line, comment.line)
    )
    return Said(
        item=item,
        at=published,
        actor=person(comment.user, item),
        subject=about,
        kind="review-comment",
        id=comment.id,
        body=comment.body or "",
        url=comment.html_url,
        handle=f"{item.owner}/{item.repo}/pulls/comments/{comment.id}",
        review=comment.pull_request_review_id,
        thread=comment.in_reply_to_id or comment.id,
        path=comment.path,
        line=f"{first}-{last}" if first and last and first != last else str(last or ""),
        hunk=comment.diff_hunk,
        outdated=outdated,
    )


def check_failed(item: WorkItem, run: CheckRun) -> CheckFailed | None:
    if run.conclusion not in _FAILED or run.completed_at is None:
        return None
    return CheckFailed(
        item=item,
        at=run.completed_at,
        check=run.name,
        commit=run.head_sha,
        conclusion=str(run.conclusion),
        url=run.html_url or "",
        summary="\n\n".join(filter(None, [run.output.title, run.output.summary])),
        run=run.id,
    )


def status_failed(item: WorkItem, commit: str, status: CommitStatus) -> CheckFailed | None:
    if status.state not in _FAILED:
        return None
    return CheckFailed(
        item=item,
        at=status.updated_at,
        check=status.context,
        commit=commit,
        conclusion=status.state,
        url=f"https://{item.github_host}/{item.owner}/{item.repo}/pull/{item.number}",
        summary="\n\n".join(filter(None, [status.description, status.target_url])),  # neither is GitHub's own text
    )


def checks(runs: list[CheckRun], statuses: list[CommitStatus]) -> Checks | None:
    results = [run.conclusion or "pending" for run in runs] + [status.state for status in statuses]
    if any(result in _FAILED for result in results):
        return Checks.FAILING
    if {"pending", "action_required", "cancelled", "stale"} & set(results):
        return Checks.PENDING
    return Checks.PASSING if results else None
