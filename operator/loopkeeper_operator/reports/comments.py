"""What all our comments have in common: whether there are any, whom they mention, and their hidden key."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from loopkeeper_api.config import Config
from loopkeeper_api.message import Message
from loopkeeper_api.meta import Resource
from loopkeeper_api.names import digest
from loopkeeper_api.session import Session
from loopkeeper_operator.intake.phrases import KEY_PREFIX, MARKER
from loopkeeper_operator.intake.requests import Origin, is_held

_CLOCKS_DIFFER = timedelta(minutes=10)


def is_talkative(config: Config) -> bool:
    """If not, the forge gets the announcement, reactions and the label, and nothing else."""
    reports = config.reports
    return reports.status or reports.replies or reports.questions


def may_speak(session: Session, config: Config) -> bool:
    """An item that is not to hear of its session hears no question or failure either, unless it started the session."""
    return (session.spec.announce and config.announce.enabled) or Origin.of(session) is not None


def hidden_key(kind: str, resource: Resource, *more: object) -> str:
    """By name and not by uid, so that a resource restored from a backup finds its comment."""
    subject = " ".join([f"{resource.metadata.namespace}/{resource.name}", *map(str, more)])
    return f"{KEY_PREFIX}{kind} {digest(subject, 16)} -->"


def signed(key: str, *paragraphs: str | None) -> str:
    return "\n\n".join(filter(None, [*paragraphs, f"{key}\n{MARKER}"]))


def addressed(origins: Iterable[Origin | None], text: str) -> str:
    names = dict.fromkeys(f"@{origin.author}" for origin in origins if origin and origin.author)
    return " ".join([*names, text])


def asker(session: Session, messages: Iterable[Message]) -> Origin | None:
    """The person whose words the agent has had last, or else the one who started the session."""
    heard = (Origin.of(m) for m in messages if not is_held(m) and m.status.observed and not m.spec.answers)
    people = [origin for origin in (Origin.of(session), *heard) if origin and origin.author]
    return max(people, key=lambda origin: (origin.at, origin.comment or 0), default=None)


def well_before(time: datetime) -> datetime:
    """From when on to look for a comment that was posted after `time`."""
    return time - _CLOCKS_DIFFER


def loop_command(session: Session, verb: str, *, embedded: bool) -> str:
    namespace = "" if embedded else f" -n {session.metadata.namespace}"
    return f"kubectl loop {verb}{namespace} '{session.item}'"
