"""Finding the session that a user means, changing it, and waiting for the change to show."""

import difflib
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from loopkeeper_api import workitem
from loopkeeper_api.config import Config
from loopkeeper_api.meta import Condition, Json, Resource, find_condition, why_unreadable
from loopkeeper_api.quantities import format_duration, parse_duration
from loopkeeper_api.session import Session, holder
from loopkeeper_api.workitem import WorkItem
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import note
from loopkeeper_cli.plugin.kubectl import SESSIONS, Kubectl

_MOMENT = 2.0
_GITEA_URL = re.compile(r"https?://([^/\s]+)/(?:\S+/)?([^/\s]+/[^/\s]+)/(?:issues|pulls)/([0-9]+)(?:[/?#]\S*)?")

R = TypeVar("R", bound=Resource)


class NoSuchSession(Failure):
    pass


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise Failure(f"--timeout: {error}", 2) from None


def item_of(ref: str) -> WorkItem | None:
    """None for what can only be a name."""
    try:
        return workitem.parse(_on_gitea(ref))
    except ValueError as error:
        if len(ref) > 253 or set(ref) & set("/:# "):
            raise Failure(str(error), 2) from None
        return None


def _on_gitea(ref: str) -> str:
    """An address that only Gitea can have: it is a pull request's, or under a sub-path."""
    found = None if re.fullmatch(workitem.URL_PATTERN, ref.strip()) else _GITEA_URL.fullmatch(ref.strip())
    return f"{workitem.GITEA}:{found[1]}/{found[2]}#{found[3]}" if found else ref


def as_meant(ref: str, item: WorkItem, config: Config) -> WorkItem:
    """For an item that has no session. OWNER/REPO#NUMBER is GitHub's, unless only Gitea's section lists it."""
    twin = config.gitea.twin_of(item)
    if ":" not in ref and config.gitea.lists(twin) and not config.github.lists(item):
        return twin
    return config.gitea.item_at(ref) or item


def _twin(ref: str, item: WorkItem, known: list[Session]) -> WorkItem | None:
    """The item on Gitea that a ref with no provider may mean too, if that has a session or is linked to one."""
    if item.provider != workitem.GITHUB or ref.strip().lower().startswith("github:"):
        return None
    items = (each for s in known for each in (s.item, *map(workitem.parse, s.spec.linked_items)))
    twins = (each for each in items if each == replace(item, provider=workitem.GITEA, host=each.host))
    return next((each for each in twins if ":" not in ref or each.host == item.host), None)


def readable(model: type[R], bodies: Iterable[Json], report: Callable[[str], None] = note) -> list[R]:
    """One that cannot be parsed is reported and passed over."""
    found = []
    for body in bodies:
        try:
            resource = model.model_validate(body)
            if isinstance(resource, Session):
                _ = resource.item, *map(workitem.parse, resource.spec.linked_items)
            found.append(resource)
        except ValueError as error:
            report(
                f"{body.get('kind', model.__name__)} {body['metadata']['name']} cannot be read: {why_unreadable(error)}"
            )
    return found


def everything(kubectl: Kubectl, **query: str) -> list[Session]:
    return readable(Session, kubectl.items(SESSIONS, **query))


def require(kubectl: Kubectl, ref: str, *, links: bool = True, twins: bool = True) -> Session:
    """By work item, whatever the resource is called; or by its own name, or its tmux session's."""
    item = item_of(ref)
    # Only an item's holder has a node, so this answers most look-ups without listing the namespace.
    field = f"spec.workItem={item}" if item else f"metadata.name={ref}" if not set(ref) & set(",=\\") else ""
    likely = holder(everything(kubectl, fieldSelector=field)) if field else None
    if likely and (likely.status.node_name or not item):
        return likely
    known = everything(kubectl)
    if item and twins and not any(s.item == item for s in known):
        item = _twin(ref, item, known) or item
    if found := holder([s for s in known if s.item == item or s.status.tmux_session == ref]):
        return found
    if item and links and (found := holder([s for s in known if item in map(workitem.parse, s.spec.linked_items)])):
        note(f"{item} is linked to the session of {found.item}.")
        return found
    # Another number is another item, however alike it looks.
    spellings = [str(s.item) for s in known if s.item.number == item.number] if item else [s.name for s in known]
    close = difflib.get_close_matches(str(item or ref), spellings[:2000], n=1, cutoff=0.85)
    way_out = f"did you mean {close[0]}?" if close else f"see {kubectl.hint('loop', 'list')}"
    raise NoSuchSession(f"no session for {item or ref} in namespace {kubectl.namespace}; {way_out}")


def require_running(kubectl: Kubectl, session: Session) -> None:
    if not session.running:
        start = kubectl.hint("loop", "start", str(session.item))
        raise Failure(f"the session of {session.item} is {session.spec.state}; {start} continues it")


def change(kubectl: Kubectl, session: Session, body: Json) -> Session:
    return Session.model_validate(kubectl.patch(SESSIONS, session.name, body))


def ready(session: Session) -> Condition | None:
    """The Ready condition, unless it is about an earlier spec."""
    found = find_condition(session.status.conditions, "Ready")
    return found if found and found.observed_generation == session.metadata.generation else None


def standing(session: Session) -> str:
    if not (condition := ready(session)):
        return "the operator has not answered"
    return condition.message or condition.reason


def wait(kubectl: Kubectl, session: Session, done: Callable[[Session], bool], seconds: float) -> Session:
    """Says on the way what is being waited for, if that takes more than a moment."""
    told, quiet_until = set[str](), time.monotonic() + _MOMENT
    for known in kubectl.follow(SESSIONS, seconds, fieldSelector=f"metadata.name={session.name}"):
        if session.name not in known:
            raise Failure(f"the session of {session.item} was deleted meanwhile")
        latest = Session.model_validate(known[session.name])
        if done(latest):
            return latest
        session, condition = latest, ready(latest)
        if (
            time.monotonic() > quiet_until
            and standing(session) not in told
            and not (condition and condition.status == "True")
        ):
            told.add(standing(session))
            note(f"Not yet: {standing(session)}")
    waited = f"gave up on {session.item} after {format_duration(seconds)}: {standing(session)}"
    raise Failure(f"{waited}; the request stands, and {kubectl.hint('loop', 'doctor')} may say more")
