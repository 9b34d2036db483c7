"""`kubectl loop events`."""

import contextlib
import json
import math
from collections.abc import Iterable
from datetime import UTC, datetime

from pydantic import AwareDatetime, ValidationError

from loopkeeper_api.meta import Json, Model
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.output import Format, dump, note, say
from loopkeeper_cli.plugin import nodes, sessions
from loopkeeper_cli.plugin.kubectl import Kubectl

_OF_SESSIONS = "involvedObject.kind=WorkItemSession"
_LONG_AGO = datetime.fromtimestamp(0, UTC)


class Event(Model):
    time: AwareDatetime
    level: str = "info"
    event: str
    work_item: str = ""
    message: str = ""


def of_one(ref: str, kubectl: Kubectl, output: Format | None, *, follow: bool) -> None:
    stored = nodes.locate(kubectl, ref)
    item, node = str(stored.item), stored.node
    selector = f"{_OF_SESSIONS},involvedObject.name={stored.session.name}" if stored.session else None
    try:
        history = node.ask("history", stored.directory).split(b"\n")[:-1] if node else None
    except Failure as failure:
        if not selector:
            raise
        note(f"Only recent Kubernetes Events are shown, as the history cannot be read: {failure}")
        history = None
    if not node or history is None:
        _from_kubernetes(kubectl, str(selector), output, follow=follow, item=item)
        return
    _print(_story(kubectl, history, item, selector), output, follow=follow)
    if follow:
        with node.stream("history", stored.directory, "--follow") as stream:
            known = set(history)  # not a count, since the oldest may have been trimmed in between
            for lines in stream.lines():
                _print(_parse((line for line in lines if line not in known), item), output, follow=True)


def so_far(ref: str, kubectl: Kubectl, *, from_node: bool) -> list[Event]:
    """Without its node, that is the recent Kubernetes Events."""
    stored = nodes.locate(kubectl, ref)
    item, selector = str(stored.item), f"{_OF_SESSIONS},involvedObject.name={ref}"
    if from_node and stored.node:
        return _in_order(_story(kubectl, stored.node.ask("history", stored.directory).split(b"\n"), item, selector))
    return _in_order([_converted(body, item) for body in kubectl.items("events", fieldSelector=selector)])


def _story(kubectl: Kubectl, history: list[bytes], item: str, selector: str | None) -> list[Event]:
    story = _parse(history, item)
    if selector:  # the operator fails some messages before any node has seen them
        told = {event.message.partition(":")[0] for event in story if event.event == "message.failed"}
        failed = kubectl.items("events", fieldSelector=f"{selector},reason=message.failed")
        story += [_converted(body, item) for body in failed if body["message"].partition(":")[0] not in told]
    return story


def _in_order(story: list[Event]) -> list[Event]:
    return sorted(story, key=lambda event: event.time.replace(microsecond=0))


def of_all(kubectl: Kubectl, output: Format | None, *, follow: bool) -> None:
    _from_kubernetes(kubectl, _OF_SESSIONS, output, follow=follow, item=None)


def _from_kubernetes(kubectl: Kubectl, selector: str, output: Format | None, *, follow: bool, item: str | None) -> None:
    told, items = set[str](), dict[str, str]()
    for known in kubectl.follow("events", math.inf, fieldSelector=selector):
        new = sorted((known[name] for name in known.keys() - told), key=lambda b: int(b["metadata"]["resourceVersion"]))
        told = set(known)
        if not item and (unknown := {body["involvedObject"]["name"] for body in new} - items.keys()):
            items |= {name: name for name in unknown} | {s.name: str(s.item) for s in sessions.everything(kubectl)}
        story = [_converted(body, item or items[body["involvedObject"]["name"]]) for body in new]
        _print(story, output, follow=follow, name_items=not item)
        if not follow:
            return


def _converted(body: Json, item: str) -> Event:
    return Event(
        time=body.get("lastTimestamp") or _LONG_AGO,
        level="warning" if body.get("type") == "Warning" else "info",
        event=body.get("reason", ""),
        work_item=item,
        message=body.get("message", ""),
    )


def _parse(lines: Iterable[bytes], item: str) -> list[Event]:
    story = []
    for line in lines:
        with contextlib.suppress(ValidationError):  # cut short by a full disk or a crash
            story.append(Event.model_validate_json(line).model_copy(update={"work_item": item}))
    return story


def _print(story: list[Event], output: Format | None, *, follow: bool, name_items: bool = False) -> None:
    story = _in_order(story)
    if not follow and dump([event.wire() for event in story], output):
        return
    if not follow and not story:
        note("No recent events. For a session's whole history, name it." if name_items else "No events so far.")
    width = max((len(event.work_item) for event in story), default=0)
    for event in story:
        if output is Format.JSON:
            print(json.dumps(event.wire()), flush=True)
        elif not dump(event.wire(), output):
            about = f"{event.work_item:{width}}  " if name_items or output is Format.WIDE else ""
            line = f"{event.time.astimezone():%F %T}  {about}{event.event:23}  {event.message}"
            say(line, "yellow" if event.level == "warning" else None)
