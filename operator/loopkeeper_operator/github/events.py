"""What can happen on GitHub, in one form whether a webhook told us or a poll."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.github.objects import CheckRun, Comment, CommitStatus, Issue, Review, User

_FAILED = ("failure", "timed_out", "startup_failure", "error")


@dataclass(frozen=True, kw_only=True)
class ItemEvent:
    item: WorkItem
    at: datetime
    actor: User | None = None
    subject: Issue | None = None  # a polled comment comes without its issue
    polled: bool = False


@dataclass(frozen=True, kw_only=True)
class Labeled(ItemEvent):
    label: str


class Closed(ItemEvent):
    """Also merged, or deleted."""


class Reopened(ItemEvent):
    pass


class Other(ItemEvent):
    """Something that asks for nothing. The poller's position moves past it."""


class PullDescribed(ItemEvent):
    """A pull request was opened or changed, so it may close another issue than before."""


@dataclass(frozen=True, kw_only=True)
class Transferred(ItemEvent):
    to: WorkItem


@dataclass(frozen=True, kw_only=True)
class Said(ItemEvent):
    kind: Literal["comment", "review", "review-comment"]
    id: int
    body: str
    url: str
    state: str = ""  # of a review
    path: str = ""
    line: str = ""

    @property
    def api_path(self) -> str | None:
        """Where it takes reactions, under /repos/. The REST API has none for a review."""
        section = {"comment": "issues", "review-comment": "pulls"}.get(self.kind)
        return section and f"{self.item.owner}/{self.item.repo}/{section}/comments/{self.id}"


@dataclass(frozen=True, kw_only=True)
class CheckFailed(ItemEvent):
    check: str
    commit: str
    conclusion: str
    url: str
    summary: str


@dataclass(frozen=True)
class Renamed:
    """A repository got another name or owner. Each name is that of its item number 1."""

    old: WorkItem
    new: WorkItem


Event = ItemEvent | Renamed


def in_repository(host: str, full_name: str, number: int = 1) -> WorkItem:
    """Raises ValueError if it is not the name of a repository."""
    if full_name.count("/") != 1:
        raise ValueError(f"{full_name[:200]!r} is not OWNER/REPO")
    owner, repo = full_name.split("/")
    return WorkItem.github(owner, repo, number, host)


def commented(item: WorkItem, comment: Comment, subject: Issue | None) -> Said:
    return Said(
        item=item,
        at=comment.created_at,
        actor=comment.user,
        subject=subject,
        kind="comment",
        id=comment.id,
        body=comment.body or "",
        url=comment.html_url,
    )


def reviewed(item: WorkItem, review: Review, subject: Issue) -> Said:
    return Said(
        item=item,
        at=review.submitted_at or subject.updated_at,
        actor=review.user,
        subject=subject,
        kind="review",
        id=review.id,
        body=review.body or "",
        url=review.html_url,
        state=review.state.lower().replace("_", " "),
    )


def commented_on_diff(item: WorkItem, comment: Comment, subject: Issue, published: datetime) -> Said:
    """It was created when it was drafted, which can be days before anybody else could see it."""
    first, last = comment.start_line, comment.line or comment.original_line
    return Said(
        item=item,
        at=published,
        actor=comment.user,
        subject=subject,
        kind="review-comment",
        id=comment.id,
        body=comment.body or "",
        url=comment.html_url,
        path=comment.path,
        line=f"{first}-{last}" if first and last and first != last else str(last or ""),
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
    )


def status_failed(item: WorkItem, commit: str, status: CommitStatus, pull_url: str) -> CheckFailed | None:
    if status.state not in _FAILED:
        return None
    return CheckFailed(
        item=item,
        at=status.updated_at,
        check=status.context,
        commit=commit,
        conclusion=status.state,
        url=pull_url,
        summary="\n\n".join(filter(None, [status.description, status.target_url])),  # neither is GitHub's own text
    )
