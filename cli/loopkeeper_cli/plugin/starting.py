"""`kubectl loop start`."""

from loopkeeper_api import labels, workitem
from loopkeeper_api.meta import Json
from loopkeeper_api.names import resource_name
from loopkeeper_api.session import Phase, Session, State
from loopkeeper_api.workitem import WorkItem
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import note
from loopkeeper_cli.plugin import messages, sessions, steering
from loopkeeper_cli.plugin.kubectl import SESSIONS, Kubectl, Refused
from loopkeeper_cli.plugin.release import Release


def start(kubectl: Kubectl, ref: str, harness: str | None, prompt: str | None, *, announce: bool) -> Session:
    try:
        session = sessions.require(kubectl, ref, links=False)
    except sessions.NoSuchSession:
        if not (item := sessions.item_of(ref)):
            raise Failure(f'"{ref}" is neither a session nor a work item; {workitem.REF_HELP}', 2) from None
        _check_harness(kubectl, harness, prompt)
        try:
            return create(kubectl, item, {"harness": harness, "prompt": prompt, "announce": announce})
        except Refused as refused:
            if refused.reason != "AlreadyExists":
                raise
        session = sessions.require(kubectl, ref, links=False)  # a label or another person was quicker
    return _continue(kubectl, session, harness, prompt)


def manifest(item: WorkItem, spec: Json) -> Json:
    return {
        "apiVersion": labels.API_VERSION,
        "kind": "WorkItemSession",
        "metadata": {"name": resource_name(item)},
        "spec": {"workItem": str(item)} | {key: value for key, value in spec.items() if value is not None},
    }


def create(kubectl: Kubectl, item: WorkItem, spec: Json) -> Session:
    return Session.model_validate(kubectl.create(SESSIONS, manifest(item, spec)))


def _continue(kubectl: Kubectl, session: Session, harness: str | None, prompt: str | None) -> Session:
    fixed, spec = session.status.harness, dict[str, object](state=State.RUNNING)
    if harness and fixed and harness != fixed:
        delete = kubectl.hint("delete", "wis", session.name)
        raise Failure(f"the session of {session.item} has the harness {fixed}; to change that, first {delete}")
    if harness and not fixed:
        _check_harness(kubectl, harness, prompt)
        spec["harness"] = harness
    session = sessions.change(kubectl, session, {"spec": spec})
    if prompt and prompt != session.spec.prompt:
        message = messages.create(kubectl, session, prompt, None)
        note(f"{session.item} has a session already, so the prompt goes to it as message {message.name}.")
    return session


def _check_harness(kubectl: Kubectl, harness: str | None, prompt: str | None) -> None:
    """Before anything is created, so that a slip or a wrong namespace leaves no resource behind."""
    release = Release(kubectl)
    try:
        config = release.config()
    except Failure:
        if not release.nodes:
            raise
        return  # it runs on its last good config, and the operator has the last word
    name = harness or config.default_harness
    if name not in config.harnesses:
        raise Failure(config.no_such_harness(name))
    if prompt and not config.harnesses[name].messages:
        raise Failure(f"the harness {name} takes no messages; leave --prompt out, or choose another --harness")


def wait_started(kubectl: Kubectl, session: Session, seconds: float) -> Session:
    return sessions.wait(kubectl, session, lambda now: steering.has_started(kubectl, now), seconds)


def outcome(kubectl: Kubectl, session: Session, *, hint: bool) -> str:
    status = session.status
    if not sessions.ready(session) or status.phase not in (Phase.RUNNING, Phase.SUSPENDED):
        return f"{session.item} is starting."
    doing = "is suspended" if status.phase is Phase.SUSPENDED else f"runs {status.harness}"
    command = kubectl.hint("loop", "attach" if status.tmux_session else "logs", str(session.item))
    return f"{session.item} {doing} on node {status.node_name}." + hint * f" To see it: {command}."
