"""Keeps sessions tied to the right items: their pull requests, renames and transfers."""

from dataclasses import replace

from loopkeeper_api import labels, workitem
from loopkeeper_api.meta import Json
from loopkeeper_api.session import Session
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.intake import phrases
from loopkeeper_operator.intake.events import ItemEvent, Renamed, Subject
from loopkeeper_operator.intake.facts import Facts
from loopkeeper_operator.intake.index import current_item, linked_items, moved_to, repository_of
from loopkeeper_operator.intake.journal import JOURNAL, Act, Journal, JournalEntry
from loopkeeper_operator.intake.steps import Done, Ignore, Update
from loopkeeper_operator.intake.tracking import followed_pull

_MAX_LINKED = 100


def relink(event: ItemEvent, facts: Facts) -> Update | None:
    """The next write that brings the links in line with the pull request's branch and description.

    Any event that shows the pull request will do, so a review that overtakes it still finds the way.
    A link that a person made or removed is left as it is.
    """
    pull, item = event.subject, event.item
    if not pull or not pull.pull:
        return None

    def is_news(session: Session, act: Act) -> JournalEntry | None:
        entry, journal = JournalEntry(act=act, at=pull.updated_at, pull=item.key), Journal.of(session)
        last = journal.latest(item.key)
        changes = (last.act if last else Act.UNLINKED) is not act and not (last and last.own_branch)
        return entry if changes and not journal.overrules(entry) else None

    trusted = _may_name_issues(pull, item, facts)
    from_branch = [session for session in facts.on_its_branch if session not in facts.own]
    kept = {session.name for session in [*facts.closed_by_it, *from_branch]}
    for session in facts.sharing if trusted else ():
        if session.name not in kept and (entry := is_news(session, Act.UNLINKED)):
            others = [ref for ref in session.spec.linked_items if workitem.parse(ref) != item]
            return _relinked(session, others, entry, f"{item} no longer shares the session {session.name}")
    # One session only: two agents must not answer the same review. A closed one may be from a branch's earlier use.
    candidates = [*(from_branch if pull.open else ()), *(facts.closed_by_it if trusted else ())]
    first = max(candidates, key=lambda session: session.running, default=None)
    if first and not facts.sharing and (entry := is_news(first, Act.LINKED)):
        linked = [*first.spec.linked_items, str(item)][-_MAX_LINKED:]
        entry = entry.model_copy(update={"own_branch": first in from_branch or None})
        return _relinked(first, linked, entry, f"{item} now shares the session {first.name}")
    return None


def why_not_linked(event: ItemEvent, facts: Facts) -> Done | Ignore:
    if facts.sharing:
        return Done()
    if not (pull := event.subject) or not pull.pull:
        return Done() if facts.own else Ignore(f"{event.item} has no session")
    if not phrases.closed_by(event.item, pull.body):
        return Ignore("its description closes no issue, and its branch is no session's")
    if not facts.closed_by_it:
        return Ignore("no issue that it closes has a session", provisional=True)
    if not _may_name_issues(pull, event.item, facts):
        key = event.item.provider
        return Ignore(f"its author is in neither {key}.authorizedUsers nor {key}.agentUsers", provisional=True)
    return Ignore("it was unlinked from the session since")


def _may_name_issues(pull: Subject, item: WorkItem, facts: Facts) -> bool:
    author = pull.author
    return author is not None and (facts.audience.authorizes(author, item) or facts.audience.is_agent(author))


def _relinked(session: Session, linked: list[str], entry: JournalEntry, note: str) -> Update:
    annotations: Json = {JOURNAL: Journal.of(session).plus(entry).text()}
    if entry.act is Act.UNLINKED and (shown := followed_pull(session)) and shown.key == entry.pull:
        annotations[labels.PULL_REQUEST] = None
    return Update(session, {"metadata": {"annotations": annotations}, "spec": {"linkedItems": linked}}, note)


def follow_transfer(to: WorkItem, sessions: list[Session]) -> Update | None:
    """spec.workItem cannot change, and a session is never renamed: an annotation says where its item went."""
    for session in sessions:
        if moved_to(session) != to:
            patch = {"metadata": {"annotations": {labels.MOVED_TO: str(to)}}}
            return Update(session, patch, f"the session {session.name} now follows {to}")
    return None


def follow_rename(event: Renamed, sessions: list[Session]) -> Update | None:
    def renamed(item: WorkItem) -> WorkItem:
        return replace(event.new, number=item.number) if repository_of(item) == event.old else item

    for session in sessions:
        patch: Json = {}
        item, linked = current_item(session), linked_items(session)
        if renamed(item) != item:
            patch["metadata"] = {"annotations": {labels.MOVED_TO: str(renamed(item))}}
        if (relinked := list(map(renamed, linked))) != linked:
            patch["spec"] = {"linkedItems": list(map(str, relinked))}
        if patch:
            return Update(session, patch, f"the session {session.name} now follows {renamed(item)}")
    return None
