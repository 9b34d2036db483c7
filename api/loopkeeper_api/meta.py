"""What all resources have in common."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

Json = dict[str, Any]


def now() -> datetime:
    """The time, in the whole seconds that Kubernetes keeps."""
    return datetime.now(UTC).replace(microsecond=0)


def seconds_left(start: datetime, duration: float) -> float:
    """Until `duration` seconds after `start`; negative once that has passed."""
    return duration - (datetime.now(UTC) - start).total_seconds()


def why_unreadable(error: ValueError) -> str:
    """Names the field and never its value, which may be somebody's words."""
    if not isinstance(error, ValidationError):
        return "it names something that is not a work item"
    first = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")]))


def rules(*pairs: tuple[str, str]) -> Json:
    """CEL checks for the API server, each a rule and the message for breaking it."""
    return {"x-kubernetes-validations": [{"rule": rule, "message": message} for rule, message in pairs]}


# For what has one writer. The API server then tracks its ownership as a whole, which makes every write cheaper.
ATOMIC: Json = {"x-kubernetes-map-type": "atomic"}

_GIVEN: dict[frozenset[str], set[str]] = {}


class Model(BaseModel):
    """snake_case in Python, camelCase on the wire. Fields from a newer release are ignored."""

    model_config = ConfigDict(
        alias_generator=to_camel, populate_by_name=True, frozen=True, use_attribute_docstrings=True
    )

    def model_post_init(self, _: object, /) -> None:
        """pydantic's set of the fields that were given is half of a model's memory, so equal sets are shared."""
        given = self.__pydantic_fields_set__
        object.__setattr__(self, "__pydantic_fields_set__", _GIVEN.setdefault(frozenset(given), given))

    def wire(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)

    def changes_from(self, old: "Model") -> Json:
        """The top-level fields that differ, as they go on the wire. None removes one."""
        changed = {name for name in type(self).model_fields if getattr(self, name) != getattr(old, name)}
        if not changed:
            return {}
        fields = self.model_dump(mode="json", by_alias=True, exclude_none=True, include=changed)
        return {str(type(self).model_fields[name].alias): None for name in changed} | fields


class Metadata(Model):
    name: str
    namespace: str = ""
    uid: str = ""
    resource_version: str = "0"
    generation: int = 0
    creation_timestamp: datetime = Field(default_factory=now)
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Resource(Model):
    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def version(self) -> int:
        """The place of the last write in the API server's commit order."""
        return int(self.metadata.resource_version)


class Condition(Model):
    type: str
    """What this condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """Why, as one word for programs."""
    message: str = ""
    """Why, for people."""
    observed_generation: int = 0
    """The generation of the spec that this describes."""
    last_transition_time: datetime | None = None
    """When the status last changed."""

    @staticmethod
    def of(type: str, holds: bool | None, reason: str, message: str = "") -> "Condition":
        status: Literal["True", "False", "Unknown"] = "Unknown" if holds is None else "True" if holds else "False"
        return Condition(type=type, status=status, reason=reason, message=message)


def find_condition(conditions: Iterable[Condition], type: str) -> Condition | None:
    return next((c for c in conditions if c.type == type), None)
