"""Reading the-loop's registry: one JSON file for each work item, in either of its two shapes."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, ValidationError

from loopkeeper_api import workitem
from loopkeeper_api.meta import Json, Model
from loopkeeper_api.session import Runner, State
from loopkeeper_api.workitem import WorkItem

_MAX_BYTES = 2**20


class _Session(Model):
    status: Annotated[Literal["active", "paused", "closed"], BeforeValidator(lambda text: str(text).lower())]
    harness: str | None = None
    runner: Runner | None = None
    tmux_target: str | None = None
    pull_requests: list[Json] | None = None


@dataclass(frozen=True)
class Entry:
    item: WorkItem
    spec: Json
    tmux_target: str | None


def read(path: Path) -> Entry | None:
    """None for the other state that the-loop keeps in the same directory. Raises ValueError with what is wrong."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise ValueError("it is over 1Mi, which no registry file is")
        document = json.loads(content)
        named_for_an_item = path.stem.rpartition("-")[2].isdecimal()
        return (
            _entry(document) if named_for_an_item or (isinstance(document, dict) and "workItem" in document) else None
        )
    except OSError as error:
        raise ValueError(f"it cannot be read: {error.strerror}") from None
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"it is not JSON: {error}") from None
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc'])) or 'its session'}: {e['msg']}" for e in error.errors())
        raise ValueError("; ".join(problems)) from None


def _item(record: object) -> WorkItem:
    ref = record.get("workItem") if isinstance(record, dict) else None
    ref = ref.get("ref") if isinstance(ref, dict) else ref
    if not isinstance(ref, str):
        raise ValueError("it has no workItem")
    return workitem.parse(ref)


def _entry(document: object) -> Entry:
    item = _item(document)
    assert isinstance(document, dict)
    # The older shape is one session with a list of pull requests. The newer has a session for each of them.
    listed = document.get("sessions", {str(item): document})
    by_item = {workitem.parse(key): value for key, value in listed.items()} if isinstance(listed, dict) else {}
    if item not in by_item:
        raise ValueError(f"its sessions have no entry for {item}")
    own = _Session.model_validate(by_item.pop(item))
    linked = dict.fromkeys([*by_item, *map(_item, own.pull_requests or [])])
    spec = {
        "state": (State.RETAINED if own.status == "closed" else State.RUNNING).value,
        "announce": False,
        "harness": own.harness or None,
        "runner": own.runner and own.runner.value,
        "paused": own.status == "paused",
        "linkedItems": [str(pull) for pull in linked] or None,
    }
    return Entry(item, spec, own.tmux_target or None)
