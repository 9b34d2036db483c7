"""The doctor's answer for one work item: which profile it gets, and why."""

from collections.abc import Iterator

from loopkeeper_api.config import Config
from loopkeeper_api.meta import Metadata
from loopkeeper_api.profiles import choose_profile, settings_for
from loopkeeper_api.session import Session, SessionSpec
from loopkeeper_cli.output import dollars
from loopkeeper_cli.plugin import sessions
from loopkeeper_cli.plugin.finding import Finding, failed, passed
from loopkeeper_cli.plugin.kubectl import Kubectl


def examine(kubectl: Kubectl, ref: str, config: Config) -> Iterator[Finding]:
    try:
        session = sessions.require(kubectl, ref, links=False)
    except sessions.NoSuchSession:
        if not (item := sessions.item_of(ref)):
            raise
        session = Session(
            metadata=Metadata(name=""), spec=SessionSpec(work_item=str(sessions.as_meant(ref, item, config)))
        )
    check, settings = str(session.item), settings_for(config, session)
    if problem := settings.problem:
        yield failed(f"{check}, profile", problem.message, "correct the session's spec, or the config")
        return
    choice = choose_profile(config, session.item, session.spec.profile)
    detail = f"{choice.name or 'none'}: {choice.why}"
    if choice.name != settings.profile_name:
        detail = f"{settings.profile_name or 'none'}, as when its session started; a new session would get {detail}"
    yield passed(f"{check}, profile", detail)
    model = (settings.harness and settings.harness.model) or "the program's own"
    budget = "none" if settings.budget is None else dollars(settings.budget)
    detail = f"harness {settings.harness_name}, model {model}, budget {budget}, priority {settings.priority}"
    yield passed(f"{check}, settings", detail)
