"""Reads a webhook's payload: as a hint, or as the events that only a webhook tells of."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from pydantic import BaseModel

from loopkeeper_operator.forges import objects, translation
from loopkeeper_operator.forges.gitea.hints import Hint
from loopkeeper_operator.forges.objects import Comment, Issue, User
from loopkeeper_operator.forges.webhooks import NotRouted, required
from loopkeeper_operator.intake.audience import Audience
from loopkeeper_operator.intake.events import Closed, CommentEdited, Edited, Event
from loopkeeper_operator.intake.routing import screen

_REVIEWS = ("pull_request_approved", "pull_request_rejected", "pull_request_comment")
_ON_ITEMS = ("issues", "issue_comment", "pull_request", *_REVIEWS)
_ON_COMMITS = ("push", "status")


class _Repository(objects.Repository):
    html_url: str


class _Changes(BaseModel):
    body: dict[str, str | None] | None = None


class _Payload(BaseModel):
    action: str = ""
    repository: _Repository
    sender: User | None = None
    issue: Issue | None = None
    pull_request: Issue | None = None
    comment: Comment | None = None
    changes: _Changes | None = None


def read_news(kind: str, document: bytes, audience: Audience) -> Hint | Sequence[Event]:
    """Raises NotRouted, or ValueError if the document is not what the configured Gitea sends."""
    config = audience.config
    if kind not in (*_ON_ITEMS, *_ON_COMMITS):
        raise NotRouted(f"loopkeeper does not act on {kind}")
    if not config.netloc:
        raise NotRouted("gitea.host is not set in the config")
    payload = _Payload.model_validate_json(document)
    name, host = payload.repository.full_name, urlsplit(payload.repository.html_url).netloc.lower()
    if host != config.netloc:
        raise ValueError(f"its repository is on {host[:200]}, and gitea.host is {config.netloc}")
    if not config.lists(config.item(name)):
        raise NotRouted(f"{name} is not in gitea.repositories")
    if kind in _ON_COMMITS:
        return Hint(name, whole=True)
    issue = required(payload.pull_request or payload.issue, "issue or pull_request")
    item = config.item(name, issue.number)
    subject, edited = translation.subject(item, issue), bool(payload.changes and payload.changes.body is not None)
    at, actor = issue.updated_at, translation.person(payload.sender, item)
    if kind == "issue_comment":
        said = translation.commented(item, comment := required(payload.comment, "comment"), subject)
        if edited:
            return [CommentEdited(item=item, at=comment.changed_at, actor=actor, subject=subject, comment=said)]
        # A stranger's or our own is not worth a read. A reply in a review thread looks the same, and a bot's counts.
        if (refusal := screen(said, audience)) and screen(replace(said, kind="review-comment"), audience):
            raise NotRouted(refusal.reason)
    elif edited:
        return [Edited(item=item, at=at, actor=actor, subject=subject, part="description", text=subject.body)]
    elif payload.action == "deleted":
        return [Closed(item=item, at=at, actor=actor, subject=subject)]
    return Hint(name)
