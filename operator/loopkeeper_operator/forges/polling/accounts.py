"""What the poller asks a forge about accounts: other people's, and for `kubectl loop doctor` its own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from cachetools import TTLCache

from loopkeeper_api.runtime.clock import Clock
from loopkeeper_operator.forge_errors import ForgeError
from loopkeeper_operator.forges.objects import Repository
from loopkeeper_operator.forges.polling.position import Access

_ASK_AGAIN = 3600


@dataclass(frozen=True)
class Group:
    logins: list[str]
    hidden: list[str] = field(default_factory=list)  # the parts of it that the forge would not show


class Accounts(ABC):
    # What to do when the forge refuses to tell.
    for_teams: ClassVar[str]
    for_roles: ClassVar[str]

    def __init__(self, clock: Clock) -> None:
        self._known: TTLCache[str, list[Access]] = TTLCache(10_000, _ASK_AGAIN, clock.monotonic)

    def reconfigured(self) -> None:
        self._known.clear()

    @abstractmethod
    async def team(self, team: str) -> Group: ...

    @abstractmethod
    async def role(self, repository: Repository, role: str) -> Group: ...

    async def lacking(self, repository: Repository, writes: bool) -> list[Access]:
        """What our own credentials lack there. It asks once an hour."""
        if (known := self._known.get(repository.full_name)) is None:
            try:
                known = self._known[repository.full_name] = await self._lacking(repository, writes)
            except ForgeError:  # the poll reports it
                return []
        return known

    @abstractmethod
    async def _lacking(self, repository: Repository, writes: bool) -> list[Access]: ...
