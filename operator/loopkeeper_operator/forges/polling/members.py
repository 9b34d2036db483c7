"""Finds who is in the authorised teams or has the authorised role, and stores that for the receivers."""

from functools import partial

from loopkeeper_api.forge_config import ForgeConfig
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_operator.forge_errors import ForgeError, Refused
from loopkeeper_operator.forges.objects import Repository
from loopkeeper_operator.forges.polling.accounts import Accounts
from loopkeeper_operator.forges.polling.position import Access
from loopkeeper_operator.intake.audience import LAPSE_SECONDS, Members, role_key, team_key
from loopkeeper_operator.intake.shared_map import SharedMap

REFRESH_SECONDS = 300.0


class MemberReader:
    def __init__(self, accounts: Accounts, stored: SharedMap, clock: Clock) -> None:
        self._accounts, self._stored, self._clock = accounts, stored, clock

    async def refresh(self, config: ForgeConfig, repositories: list[Repository]) -> list[Access]:
        """What cannot be read just now stays as it is, and lapses. What the forge refuses to show goes at once."""
        accounts, role = self._accounts, config.authorized_role
        wanted = {
            team_key(team, config.provider): (f"team {team}", partial(accounts.team, team), accounts.for_teams)
            for team in config.authorized_teams
        }
        for repository in repositories if role else ():
            name, read = repository.full_name, partial(accounts.role, repository, str(role))
            wanted[role_key(str(role), config.item(name))] = (f"roles in {name}", read, accounts.for_roles)
        changes: dict[str, str | None] = {key: None for key in self._stored.data if self._age(key) > LAPSE_SECONDS}
        access = []
        for key, (subject, read, way_out) in wanted.items():
            try:
                group = await read()
            except ForgeError as error:
                changes |= {key: None} if isinstance(error, Refused) else {}
                hint = (
                    way_out if isinstance(error, Refused) else "its members are heard for an hour after the last read"
                )
                access.append(Access(subject=subject, ok=False, message=f"{error}; {hint}"))
                continue
            if group.hidden:
                unheard = f"{', '.join(group.hidden)} cannot be read, so those people are not heard; {way_out}"
                access.append(Access(subject=subject, ok=False, message=unheard, optional=True))
            logins, old = frozenset(map(str.lower, group.logins)), Members.parse(self._stored.data.get(key, ""))
            if not old or old.logins != logins or self._age(key) >= REFRESH_SECONDS:
                changes[key] = Members(read_at=self._clock.now(), logins=logins).model_dump_json(by_alias=True)
            if key.startswith("team."):
                access.append(Access(subject=subject, ok=True, message=f"{len(logins)} members"))
        try:
            await self._stored.write(changes) if changes else None
        except KubeError as error:
            if error.status not in (413, 422):
                raise
            access.append(Access(subject="members", ok=False, message=f"{error}; use teams in place of a role"))
        return access

    def _age(self, key: str) -> float:
        members = Members.parse(self._stored.data.get(key, ""))
        return -self._clock.seconds_left(members.read_at, 0) if members else float("inf")
