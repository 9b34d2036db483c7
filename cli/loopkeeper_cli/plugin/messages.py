"""`kubectl loop send`."""

import io
import re
import secrets
import sys
import time

from loopkeeper_api import labels
from loopkeeper_api.message import Message, MessagePhase
from loopkeeper_api.quantities import format_duration
from loopkeeper_api.session import MAX_TEXT, Session, Stage
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import Format, say
from loopkeeper_cli.plugin import sessions, steering
from loopkeeper_cli.plugin.kubectl import MESSAGES, Kubectl, Refused

_NAME = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*"

_LOOK_EVERY = 2  # seconds
_QUIET_LOOKS = 3  # a session's status may lag behind its message's


def read_text(given: str) -> str:
    """The argument itself, or standard input for `-`."""
    if given == "-":
        stdin = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="surrogateescape")
        given = stdin.read(MAX_TEXT + 2).removesuffix("\n")
    return checked(given)


def checked(given: str) -> str:
    try:
        given.encode()
    except UnicodeError:
        raise Failure("the text is not UTF-8; save or convert it as that", 2) from None
    if len(given) > MAX_TEXT:
        raise Failure(f"a message has at most {MAX_TEXT:,} characters; split it, or point to a file or a URL", 2)
    if not given.strip():
        raise Failure("the text is empty, so there is nothing to send", 2)
    return given


def create(kubectl: Kubectl, session: Session, text: str, name: str | None, *, answers: str | None = None) -> Message:
    if name is not None and (len(name) > 253 or not re.fullmatch(_NAME, name)):
        raise Failure(f'--id "{name}" is not a name for a resource; use lower-case letters, digits, - and .', 2)
    name = name or f"cli-{secrets.token_hex(6)}"
    spec = {"session": session.name, "text": text} | ({"answers": answers} if answers else {})
    body = {"apiVersion": labels.API_VERSION, "kind": "SessionMessage", "metadata": {"name": name}, "spec": spec}
    try:
        return Message.model_validate(kubectl.create(MESSAGES, body))
    except Refused as refused:
        if refused.reason != "AlreadyExists" or not (earlier := kubectl.get(MESSAGES, name)):
            raise
    if earlier["spec"] != spec:
        raise Failure(f"another message is called {name}, so nothing was sent; choose another --id")
    return Message.model_validate(earlier)


def send(
    kubectl: Kubectl,
    session: Session,
    text: str,
    name: str | None,
    seconds: float | None,
    output: Format | None,
    *,
    reply: bool,
) -> None:
    sessions.require_running(kubectl, session)
    message, began = create(kubectl, session, text, name), time.monotonic()
    if seconds is not None:
        message = wait_delivered(kubectl, message, seconds)
    status = message.status
    if status.phase is MessagePhase.FAILED:
        raise Failure(f"message {message.name} failed: {status.message or status.reason}")
    if reply and seconds is not None:
        message = _wait_for_reply(kubectl, session, message, seconds - (time.monotonic() - began))
        if output in (None, Format.WIDE):
            for line in (message.status.reply or "").replace("\r\n", "\n").split("\n"):
                say(line)
            return
    if status.phase is MessagePhase.DELIVERED:
        outcome = f"is delivered to {session.item}" + (f": {status.message}" if status.message else "")
    else:
        outcome = f"is queued for {session.item}" + ", which is paused" * session.spec.paused
    steering.report(message, f"Message {message.name} {outcome}.", output)


def wait_delivered(kubectl: Kubectl, message: Message, seconds: float) -> Message:
    for known in kubectl.follow(MESSAGES, seconds, fieldSelector=f"metadata.name={message.name}"):
        if message.name not in known:
            raise Failure(f"message {message.name} was deleted before it was delivered")
        if (message := Message.model_validate(known[message.name])).status.phase.finished:
            return message
    why = message.status.message or message.status.reason or "the operator has not answered"
    raise Failure(
        f"message {message.name} is not delivered after {format_duration(seconds)}: {why}; "
        f"it stays queued, so do not send it again: see {kubectl.hint('get', 'smsg', message.name)}"
    )


def _wait_for_reply(kubectl: Kubectl, session: Session, message: Message, seconds: float) -> Message:
    """It also ends when the session has come to rest without one."""
    looked, quiet = time.monotonic(), 0
    for known in kubectl.follow(MESSAGES, seconds, fieldSelector=f"metadata.name={message.name}"):
        if message.name not in known:
            raise Failure(f"message {message.name} was delivered, and deleted before it had a reply")
        if (message := Message.model_validate(known[message.name])).status.reply:
            return message
        if time.monotonic() >= looked + _LOOK_EVERY:
            session, looked = sessions.require(kubectl, session.name), time.monotonic()
            working = session.status.stage in (Stage.WORKING, Stage.QUEUED) and not _reports_no_turns(session)
            if (quiet := 0 if working else quiet + 1) == _QUIET_LOOKS:
                break
    why = "its harness does not report any" if _reports_no_turns(session) else session.status.note
    see = kubectl.hint("loop", "logs" if _reports_no_turns(session) else "describe", str(session.item))
    raise Failure(f"message {message.name} is delivered, and has no reply: {why}; see {see}")


def _reports_no_turns(session: Session) -> bool:
    return session.status.stage_reason == "Running"
