"""The `sandbox` section of the config, which a profile may override key by key."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, field_validator

from loopkeeper_api.host_rules import parse_rule
from loopkeeper_api.section import Section

_QUANTITY = r"([0-9]+(?:\.[0-9]+)?)(|m|k|M|G|T|Ki|Mi|Gi|Ti)"
_UNITS = {
    "": 1,
    "m": 0.001,
    "k": 1e3,
    "M": 1e6,
    "G": 1e9,
    "T": 1e12,
    "Ki": 2**10,
    "Mi": 2**20,
    "Gi": 2**30,
    "Ti": 2**40,
}
_LEAST_MEMORY = 2**24


def _quantity(value: object) -> str:
    if not re.fullmatch(_QUANTITY, text := str(value).strip()):
        raise ValueError(f"{value!r} is not a quantity; write one as Kubernetes does, like 500m, 2 or 4Gi")
    return text


def amount(quantity: str) -> float:
    found = re.fullmatch(_QUANTITY, quantity)
    assert found
    return float(found[1]) * _UNITS[found[2]]


def _host(text: str) -> str:
    parse_rule(text)
    return text.strip().lower().removesuffix(".")


def _absolute(text: str) -> str:
    path = PurePosixPath(text.strip())
    if not path.is_absolute() or ".." in path.parts or len(path.parts) < 2 or "\0" in text:
        raise ValueError(f"{text!r} is not a path below /; write it in full, like /home/me/.pyenv")
    return str(path)


Quantity = Annotated[
    str, BeforeValidator(_quantity), WithJsonSchema({"type": ["string", "number"], "title": "quantity"})
]


class Resources(Section):
    requests: dict[str, Quantity] = {"cpu": "500m", "memory": "1Gi"}
    """What a sandbox's pod asks the scheduler for."""
    limits: dict[str, Quantity] = {"memory": "4Gi"}
    """The most that it may use. In embedded mode only memory is limited, and only where cgroups allow it."""

    @field_validator("requests", "limits")
    @classmethod
    def _has_a_unit(cls, given: dict[str, str]) -> dict[str, str]:
        if "memory" in given and amount(given["memory"]) < _LEAST_MEMORY:
            raise ValueError(f"memory {given['memory']} is less than 16Mi; write it with its unit, like 512Mi or 4Gi")
        return given


class Network(Section):
    allow: list[Annotated[str, AfterValidator(_host)]] = Field(["*"], max_length=1000)
    """Hosts that a sandbox may reach, like pkg.test, *.repo.test or *. A private address must be listed: 10.1.2.3."""


class Sandbox(Section):
    image: str = ""
    """The image of a sandbox's pod; by default the session host's."""
    resources: Resources = Resources()
    runtime_class_name: str = ""
    """The runtime class of a sandbox's pod, like gvisor."""
    network: Network = Network()
    read_paths: list[Annotated[str, AfterValidator(_absolute)]] = Field([], max_length=100)
    """In embedded mode: what a sandbox may read besides the system's directories and the programs on its PATH."""

    def under(self, overrides: Self) -> Self:
        """With each key that `overrides` gives replaced whole."""
        return self.model_copy(update={name: getattr(overrides, name) for name in overrides.model_fields_set})
