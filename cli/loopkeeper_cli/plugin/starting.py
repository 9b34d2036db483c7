"""`kubectl loop start`."""

import re

from loopkeeper_api import labels, workitem
from loopkeeper_api.config import Config
from loopkeeper_api.meta import Json, Metadata
from loopkeeper_api.names import resource_name
from loopkeeper_api.profiles import settings_for
from loopkeeper_api.session import MAX_PRIORITY, MODEL_PATTERN, Phase, Session, SessionSpec, State
from loopkeeper_api.workitem import WorkItem
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import note
from loopkeeper_cli.plugin import messages, sessions, steering
from loopkeeper_cli.plugin.kubectl import SESSIONS, Kubectl, Refused
from loopkeeper_cli.plugin.release import Release


def start(kubectl: Kubectl, ref: str, choices: Json, prompt: str | None, *, announce: bool) -> Session:
    """`choices` are fields of the spec: harness, profile, model, priority and budget. None leaves one as it is."""
    choices = {field: value for field, value in choices.items() if value is not None}
    if not re.fullmatch(MODEL_PATTERN, model := choices.get("model", "any")):
        raise Failure(f'--model "{model[:80]}" is not the name of a model; write one like gpt-5 or opus', 2)
    if abs(choices.get("priority", 0)) > MAX_PRIORITY:
        raise Failure(f"--priority is at most {MAX_PRIORITY:,} either way", 2)
    try:
        session = sessions.require(kubectl, ref, links=False, twins=False)
    except sessions.NoSuchSession:
        if not (item := sessions.item_of(ref)):
            raise Failure(f'"{ref}" is neither a session nor a work item; {workitem.REF_HELP}', 2) from None
        config = _config(kubectl)
        if config and (meant := sessions.as_meant(ref, item, config)) != item:
            return start(kubectl, str(meant), choices, prompt, announce=announce)
        _check_choices(config, SessionSpec(work_item=str(item)).model_copy(update=choices), prompt)
        try:
            return create(kubectl, item, choices | {"prompt": prompt, "announce": announce})
        except Refused as refused:
            if refused.reason != "AlreadyExists":
                raise
        session = sessions.require(kubectl, ref, links=False)  # a label or another person was quicker
    return _continue(kubectl, session, choices, prompt)


def manifest(item: WorkItem, spec: Json, annotations: Json | None = None) -> Json:
    return {
        "apiVersion": labels.API_VERSION,
        "kind": "WorkItemSession",
        "metadata": {"name": resource_name(item)} | ({"annotations": annotations} if annotations else {}),
        "spec": {"workItem": str(item)} | {key: value for key, value in spec.items() if value is not None},
    }


def create(kubectl: Kubectl, item: WorkItem, spec: Json, annotations: Json | None = None) -> Session:
    return Session.model_validate(kubectl.create(SESSIONS, manifest(item, spec, annotations)))


def _continue(kubectl: Kubectl, session: Session, choices: Json, prompt: str | None) -> Session:
    status, spec = session.status, choices | {"state": State.RUNNING}
    if status.harness:
        for field, fixed in (("harness", status.harness), ("profile", status.profile)):
            if (asked := spec.pop(field, None)) and asked.lower() != (fixed or "").lower():
                has, delete = (
                    f"the {field} {fixed}" if fixed else "no profile",
                    kubectl.hint("delete", "wis", session.name),
                )
                raise Failure(f"the session of {session.item} has {has}; to change that, first {delete}")
        if session.running and choices.get("model") not in (None, session.spec.model):
            note(
                f"The model changes when the harness next starts: {kubectl.hint('loop', 'restart', str(session.item))}."
            )
    elif choices:
        _check_choices(_config(kubectl), session.spec.model_copy(update=choices), prompt)
    session = sessions.change(kubectl, session, {"spec": spec})
    if prompt and prompt != session.spec.prompt:
        message = messages.create(kubectl, session, prompt, None)
        note(f"{session.item} has a session already, so the prompt goes to it as message {message.name}.")
    return session


def _config(kubectl: Kubectl) -> Config | None:
    release = Release(kubectl)
    try:
        return release.config()
    except Failure:
        if not release.nodes:
            raise
        return None  # it runs on its last good config, and the operator has the last word


def _check_choices(config: Config | None, spec: SessionSpec, prompt: str | None) -> None:
    """Before anything is created, so that a slip or a wrong namespace leaves no resource behind."""
    if not config:
        return
    settings = settings_for(config, Session(metadata=Metadata(name=""), spec=spec))
    if settings.problem:
        raise Failure(settings.problem.message)
    if prompt and settings.harness and not settings.harness.messages:
        way_out = "leave --prompt out, or choose another --harness"
        raise Failure(f"the harness {settings.harness_name} takes no messages; {way_out}")


def wait_started(kubectl: Kubectl, session: Session, seconds: float) -> Session:
    return sessions.wait(kubectl, session, lambda now: steering.has_started(kubectl, now), seconds)


def outcome(kubectl: Kubectl, session: Session, *, hint: bool) -> str:
    status = session.status
    if not sessions.ready(session) or status.phase not in (Phase.RUNNING, Phase.SUSPENDED):
        return f"{session.item} is starting."
    doing = "is suspended" if status.phase is Phase.SUSPENDED else f"runs {status.harness}"
    doing += f" with the profile {status.profile}" if status.profile else ""
    command = kubectl.hint("loop", "attach" if status.tmux_session else "logs", str(session.item))
    return f"{session.item} {doing} on node {status.node_name}." + hint * f" To see it: {command}."
