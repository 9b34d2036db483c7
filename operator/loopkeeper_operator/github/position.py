"""The ConfigMap in which the poller keeps its place, and tells the receivers our own login."""

from datetime import datetime

import structlog
from pydantic import AwareDatetime, ValidationError

from loopkeeper_api.meta import Model
from loopkeeper_api.runtime.kube import CONFIG_MAPS, Kube, KubeError

log = structlog.get_logger()

NAME = "loopkeeper-poller"
_ACCOUNT = "account"
_PREFIX = "repository."


class Position(Model):
    """How far one repository has been read."""

    name: str
    since: AwareDatetime
    """Everything before this is settled."""
    done: tuple[str, ...] = ()
    """The keys of what is settled among the rest."""

    def moved(self, since: datetime, done: set[str]) -> "Position":
        return Position(name=self.name, since=since, done=tuple(sorted(done)))


class Positions:
    """By the repository's id, which outlasts a rename."""

    def __init__(self, kube: Kube, data: dict[str, str]) -> None:
        self._kube, self._account = kube, data.get(_ACCOUNT)
        self.known: dict[int, Position] = {}
        for key, text in data.items():
            if key.startswith(_PREFIX):
                try:
                    self.known[int(key.removeprefix(_PREFIX))] = Position.model_validate_json(text)
                except (ValidationError, ValueError):
                    log.warning("poll.position_unreadable", key=key, message="that repository is read from now on")

    @staticmethod
    async def load(kube: Kube) -> "Positions":
        return Positions(kube, (await kube.get(CONFIG_MAPS, NAME) or {}).get("data", {}))

    async def save(self, id: int, position: Position) -> None:
        if self.known.get(id) != position:
            await self._write({f"{_PREFIX}{id}": position.model_dump_json()})
            self.known[id] = position

    async def drop(self, ids: set[int]) -> None:
        if ids:
            await self._write({f"{_PREFIX}{id}": None for id in ids})
            self.known = {id: position for id, position in self.known.items() if id not in ids}

    async def save_account(self, login: str | None) -> None:
        if login != self._account:
            await self._write({_ACCOUNT: login})
            self._account = login

    async def _write(self, changes: dict[str, str | None]) -> None:
        try:
            await self._kube.patch(CONFIG_MAPS, NAME, {"data": changes})
        except KubeError as error:
            if error.status != 404:
                raise
            everything = {f"{_PREFIX}{id}": position.model_dump_json() for id, position in self.known.items()}
            data = {key: text for key, text in (everything | {_ACCOUNT: self._account} | changes).items() if text}
            await self._kube.create(CONFIG_MAPS, {"metadata": {"name": NAME}, "data": data})


async def read_account(kube: Kube) -> str | None:
    login: str | None = (await kube.get(CONFIG_MAPS, NAME) or {}).get("data", {}).get(_ACCOUNT)
    return login
