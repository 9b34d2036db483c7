"""The ConfigMap in which the poller keeps its place, and tells the others our login and what it reaches."""

import json

import structlog
from pydantic import AwareDatetime, Field

from loopkeeper_api.labels import POLLER_MAPS
from loopkeeper_api.meta import Model
from loopkeeper_api.runtime.kube import CONFIG_MAPS, Kube, KubeError
from loopkeeper_operator.intake.facts import ACCOUNT

log = structlog.get_logger()

_ACCESS = "access"  # for `kubectl loop doctor`
_PREFIX = "repository."


class Position(Model):
    """How far one repository has been read."""

    name: str = Field(pattern=r"^[\w.-]+/[\w.-]+$")
    since: AwareDatetime
    """Everything before this is settled."""
    done: tuple[str, ...] = ()
    """The keys of what is settled among the rest."""


class Access(Model):
    subject: str
    ok: bool
    message: str
    optional: bool | None = None  # only a feature depends on it


class Positions:
    """By the repository's id, which outlasts a rename. It writes only what has changed."""

    def __init__(self, kube: Kube, provider: str) -> None:
        self.known: dict[int, Position] = {}
        self._kube, self._name, self._loaded = kube, POLLER_MAPS[provider], False
        self._data: dict[str, str] = {}

    async def load(self) -> None:
        """Once: nobody else writes it."""
        if self._loaded:
            return
        self._data, self._loaded = (await self._kube.get(CONFIG_MAPS, self._name) or {}).get("data", {}), True
        for key, text in self._data.items():
            if key.startswith(_PREFIX):
                try:
                    self.known[int(key.removeprefix(_PREFIX))] = Position.model_validate_json(text)
                except ValueError:
                    log.warning("poll.position_unreadable", key=key, message="that repository is read from now on")

    async def save(self, id: int, position: Position) -> None:
        await self._write(f"{_PREFIX}{id}", position.model_dump_json())
        self.known[id] = position

    async def drop(self, ids: set[int]) -> None:
        for id in ids:
            await self._write(f"{_PREFIX}{id}", None)
            del self.known[id]

    async def save_account(self, login: str | None) -> None:
        await self._write(ACCOUNT, login)

    async def save_access(self, access: list[Access]) -> None:
        await self._write(_ACCESS, json.dumps([each.wire() for each in access]))

    async def _write(self, key: str, text: str | None) -> None:
        if self._data.get(key) == text:
            return
        data = {name: value for name, value in (self._data | {key: text}).items() if value is not None}
        try:
            await self._kube.patch(CONFIG_MAPS, self._name, {"data": {key: text}})
        except KubeError as error:
            if error.status != 404:
                raise
            await self._kube.create(CONFIG_MAPS, {"metadata": {"name": self._name}, "data": data})
        self._data = data
