"""Keeps sessions tied to the right items: pull requests that close an issue, renames and transfers."""

from dataclasses import replace

from loopkeeper_api import workitem
from loopkeeper_api.github_config import GitHubConfig
from loopkeeper_api.meta import Json
from loopkeeper_api.session import Session
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.github.events import ItemEvent, Renamed
from loopkeeper_operator.github.journal import JOURNAL, Act, Entry, Journal
from loopkeeper_operator.github.objects import Issue
from loopkeeper_operator.github.steps import MOVED_TO, Facts, Update, moved_to

_MAX_LINKED = 100


def may_share(pull: Issue, config: GitHubConfig, account: str | None) -> bool:
    agents = {login.lower() for login in [*config.agent_users, account] if login}
    return pull.user is not None and (config.authorizes(pull.user.login) or pull.user.login.lower() in agents)


def relink(event: ItemEvent, config: GitHubConfig, facts: Facts) -> Update | None:
    """The next write that brings the links in line with the pull request's description.

    Any event that shows the description will do, so a review that overtakes its pull request still finds the way.
    A link that a person made or removed is left as it is.
    """
    pull, item = event.subject, event.item
    if not pull or not pull.is_pull or not may_share(pull, config, facts.account):
        return None

    def is_news(session: Session, act: Act) -> Entry | None:
        entry, journal = Entry(act=act, at=pull.updated_at, pull=item.key), Journal.of(session)
        last = journal.latest(item.key)
        changes = (last.act if last else Act.UNLINKED) is not act
        return entry if changes and not journal.overrules(entry) else None

    named = {session.name for session in facts.closed_by_it}
    for session in facts.sharing:
        if session.name not in named and (entry := is_news(session, Act.UNLINKED)):
            others = [ref for ref in session.spec.linked_items if workitem.parse(ref) != item]
            return _relinked(session, others, entry, f"{item} no longer shares the session {session.name}")
    # One session only: two agents must not answer the same review.
    first = max(facts.closed_by_it, key=lambda session: session.running, default=None)
    if first and not facts.sharing and (entry := is_news(first, Act.LINKED)):
        linked = [*first.spec.linked_items, str(item)][-_MAX_LINKED:]
        return _relinked(first, linked, entry, f"{item} now shares the session {first.name}")
    return None


def _relinked(session: Session, linked: list[str], entry: Entry, note: str) -> Update:
    annotations = {JOURNAL: Journal.of(session).plus(entry).text()}
    return Update(session, {"metadata": {"annotations": annotations}, "spec": {"linkedItems": linked}}, note)


def follow_transfer(to: WorkItem, sessions: list[Session]) -> Update | None:
    """spec.workItem cannot change, and a session is never renamed: an annotation says where its item went."""
    for session in sessions:
        if moved_to(session) != to:
            patch = {"metadata": {"annotations": {MOVED_TO: str(to)}}}
            return Update(session, patch, f"the session {session.name} now follows {to}")
    return None


def follow_rename(event: Renamed, sessions: list[Session]) -> Update | None:
    def renamed(item: WorkItem) -> WorkItem:
        return replace(event.new, number=item.number) if replace(item, number=1) == event.old else item

    for session in sessions:
        patch: Json = {}
        item, linked = moved_to(session) or session.item, [workitem.parse(ref) for ref in session.spec.linked_items]
        if renamed(item) != item:
            patch["metadata"] = {"annotations": {MOVED_TO: str(renamed(item))}}
        if (relinked := list(map(renamed, linked))) != linked:
            patch["spec"] = {"linkedItems": list(map(str, relinked))}
        if patch:
            return Update(session, patch, f"the session {session.name} now follows {renamed(item)}")
    return None
