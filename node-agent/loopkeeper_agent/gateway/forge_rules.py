"""What the gateway needs to know of a kind of forge, and the checks that all kinds share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from loopkeeper_agent.gateway.policy import Forge
from loopkeeper_agent.gateway.refusal import Refused
from loopkeeper_api.meta import Json

_COMMAND = re.compile(r"[\s\ufeff]*/loop\b", re.IGNORECASE)


@dataclass(frozen=True)
class ApiCall:
    method: str
    path: str  # below the API's root, decoded, with no dot segment
    query: str
    body: Json  # empty for GET


@dataclass(frozen=True)
class Approved:
    """What is sent in the call's place."""

    url: str
    token: str
    body: Json | None = None
    on_answer: Callable[[Any], None] | None = None  # gets a successful answer's JSON, and may change it


class ForgeRules(ABC):
    """One object for each session. Its methods raise Refused."""

    @abstractmethod
    def api_path(self, forge: Forge, host: str, path: str) -> str | None:
        """If a client means the forge's API by this host and path, the path below the API's root."""

    @abstractmethod
    async def token(self, forge: Forge, repository: str) -> str:
        """For a repository that the session may read. Empty if there is none."""

    @abstractmethod
    async def approve(self, forge: Forge, call: ApiCall) -> Approved: ...


def check_readable(forge: Forge, repository: str) -> None:
    if not forge.may_read(repository):
        raise unlisted(repository)


def unlisted(repository: str) -> Refused:
    return Refused(f"this session may not read {repository}; a profile's readRepositories can list it")


def check_fields(given: Json, allowed: Collection[str]) -> None:
    if others := sorted(given.keys() - set(allowed)):
        raise Refused(f"this session may not set {others[0]}; it may set {', '.join(allowed)}")
    if not all(isinstance(value, str | int | None) for value in given.values()):
        raise Refused("the gateway does not understand these values", 400)
    # The token may be that of somebody whose commands the operator obeys.
    if _COMMAND.match(str(given.get("body"))):
        raise Refused("a session may not post a /loop command")


def check_head(forge: Forge, head: object) -> None:
    owner = forge.repository.partition("/")[0]
    prefix, _, branch = str(head).rpartition(":")
    if prefix.lower() not in ("", owner.lower()) or branch not in forge.branches:
        raise Refused(f"this session may open a pull request only from {' or '.join(forge.branches) or 'its branch'}")
