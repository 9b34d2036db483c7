"""Keeps the annotations true that say what a session's item is called, and how its pull request stands. Pure."""

from pydantic import AwareDatetime, ValidationError

from loopkeeper_api import labels, workitem
from loopkeeper_api.meta import Model
from loopkeeper_api.session import PullRequest, Session
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.intake.events import (
    CheckChanged,
    CheckFailed,
    Checks,
    Head,
    ItemEvent,
    PullRead,
    PullState,
    Pushed,
    Subject,
)
from loopkeeper_operator.intake.facts import Facts
from loopkeeper_operator.intake.index import current_item, linked_items, repository_of
from loopkeeper_operator.intake.steps import Update

SEEN = f"{labels.GROUP}/seen"  # on a session: a Seen as JSON
STALE = f"{labels.GROUP}/stale"  # on a session: a receiver asks the operator to read its pull request

_MAX_TITLE = 256
_OPEN = (PullState.OPEN, PullState.DRAFT)

Annotations = dict[str, str]


class Seen(Model):
    """What the title and the pull request were taken from, so that a late event does not bring back older ones."""

    title_at: AwareDatetime | None = None
    pull_at: AwareDatetime | None = None
    commit: str = ""
    base: str = ""

    @staticmethod
    def of(notes: Annotations) -> "Seen":
        try:
            return Seen.model_validate_json(notes.get(SEEN, "{}"))
        except ValidationError:
            return Seen()

    def changed(self, **fields: object) -> Annotations:
        return {SEEN: self.model_copy(update=fields).model_dump_json(by_alias=True, exclude_defaults=True)}


def pull_request(notes: Annotations) -> tuple[WorkItem, PullRequest] | None:
    try:
        pull = PullRequest.model_validate_json(text) if (text := notes.get(labels.PULL_REQUEST)) else None
        return (workitem.parse(pull.ref), pull) if pull else None
    except ValueError:
        return None


def followed_pull(session: Session) -> WorkItem | None:
    """The pull request that its status shows, or is about to."""
    linked, shown = linked_items(session), pull_request(session.metadata.annotations)
    if shown and shown[0] in (current_item(session), *linked):
        return shown[0]
    if shown and shown[0].number == session.item.number and not linked:  # its repository was renamed
        return current_item(session)
    return linked[-1] if linked else None


def has_open_pull(session: Session) -> bool:
    shown = pull_request(session.metadata.annotations)
    return shown is not None and shown[1].state in _OPEN


def first_annotations(item: WorkItem, subject: Subject) -> Annotations:
    notes = _of_item({}, subject)
    if not subject.pull:
        return notes
    return notes | _of_pull(notes, item, subject, subject.head or Head(branch="", commit="", base="")) | {STALE: "true"}


def track(event: ItemEvent, facts: Facts) -> list[Update]:
    if not facts.audience.config.lists(event.item):
        return []
    sessions = facts.own if isinstance(event, Pushed) else [*filter(None, [facts.session]), *facts.sharing]
    updates = []
    for session in sessions:
        old = session.metadata.annotations
        if changes := {key: text for key, text in _tracked(session, event).items() if old.get(key) != text}:
            updates.append(Update(session, {"metadata": {"annotations": changes}}, ""))
    return updates


def _tracked(session: Session, event: ItemEvent) -> Annotations:
    notes, subject = dict(session.metadata.annotations), event.subject
    if subject and event.item in (session.item, current_item(session)):
        notes |= _of_item(notes, subject)
    if subject and subject.head and _shows(session, event.item, subject):
        notes |= _of_pull(notes, event.item, subject, subject.head)
    if not (shown := pull_request(notes)):
        return notes
    (item, pull), seen = shown, Seen.of(notes)
    match event:
        case Pushed():
            stale = repository_of(item) == event.item and seen.base == event.branch and pull.state in _OPEN
        case PullRead(subject=Subject(head=Head(commit=seen.commit))) if event.item == item:
            return notes | _with_checks(pull, event.checks)
        case CheckChanged(commit=seen.commit) if event.item == item:
            notes |= _with_checks(pull, Checks.FAILING) if isinstance(event, CheckFailed) else {}
            stale = True
        case _:
            stale = notes.get(SEEN) != session.metadata.annotations.get(SEEN)
    may_change = session.running and pull.state != PullState.MERGED
    return notes | {STALE: "true"} if stale and may_change and not event.polled else notes


def _of_item(notes: Annotations, subject: Subject) -> Annotations:
    seen, title, changes = Seen.of(notes), " ".join(subject.title.split())[:_MAX_TITLE], {}
    if notes.get(labels.TITLE) != title and not (seen.title_at and subject.updated_at < seen.title_at):
        changes = {labels.TITLE: title} | seen.changed(title_at=subject.updated_at)
    if subject.head and not notes.get(labels.BRANCH):
        changes[labels.BRANCH] = "" if subject.head.in_fork else subject.head.branch
    return changes


def _shows(session: Session, item: WorkItem, pull: Subject) -> bool:
    """Of several pull requests, the status keeps the one that it has while that is open, unless a newer one opens."""
    if followed_pull(session) in (None, item):
        return True
    return pull.open and (not has_open_pull(session) or linked_items(session)[-1:] == [item])


def _of_pull(notes: Annotations, item: WorkItem, subject: Subject, head: Head) -> Annotations:
    seen, shown = Seen.of(notes), pull_request(notes)
    old = shown[1] if shown and shown[0] == item else None
    if old and (old.state == PullState.MERGED or (seen.pull_at and subject.updated_at < seen.pull_at)):
        return {}
    if old and (old.state, seen.commit, seen.base) == (subject.pull, head.commit, head.base):
        return {}
    pull = PullRequest(ref=str(item), state=str(subject.pull))
    checks = old.checks if old and seen.commit == head.commit else None
    return _with_checks(pull, checks) | seen.changed(pull_at=subject.updated_at, commit=head.commit, base=head.base)


def _with_checks(pull: PullRequest, checks: str | None) -> Annotations:
    checked = pull.model_copy(update={"checks": checks and str(checks)})
    return {labels.PULL_REQUEST: checked.model_dump_json(by_alias=True, exclude_none=True)}
