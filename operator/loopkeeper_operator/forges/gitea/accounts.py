"""Who may do what on Gitea: the members of teams, people with a role, and the operator itself."""

import contextlib

from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.forges.gitea.client import Gitea
from loopkeeper_operator.forges.gitea.objects import NumberedLabel, Permission, Team
from loopkeeper_operator.forges.objects import Repository, User
from loopkeeper_operator.forges.polling.accounts import Accounts, Group
from loopkeeper_operator.forges.polling.position import Access

_AT_LEAST = {"write": ("write", "admin", "owner"), "admin": ("admin", "owner")}
_OWNED_BY_A_PERSON = 405


class _Allowed(Repository):
    permissions: dict[str, bool] = {}


class GiteaAccounts(Accounts):
    for_teams = "check its spelling, add the operator's account to the team, and give its token read:organization"
    for_roles = "make the operator's account an owner of the organisation, or an administrator of the repository"

    def __init__(self, gitea: Gitea, config: LiveConfig, clock: Clock) -> None:
        super().__init__(clock)
        self._gitea, self._config = gitea, config

    async def team(self, team: str) -> Group:
        org, name = team.split("/")
        async for each in self._gitea.each(org, f"/orgs/{org}/teams", Team):
            if each.name.lower() == name.lower():
                return Group(await self._members(each))
        raise Refused(404, f"{org} has no team {name}")

    async def role(self, repository: Repository, role: str) -> Group:
        """No one list has them: that of assignees also holds readers, and `permission` leaves teams out."""
        group, path, enough = Group([]), f"/repos/{repository.full_name}", _AT_LEAST[role]
        try:
            teams = [team async for team in self._gitea.each("", f"{path}/teams", Team)]
        except Refused as error:
            if error.status != _OWNED_BY_A_PERSON:
                raise
            teams = []
            group.logins.append(repository.owner_name)
        for team in teams:
            if team.permission in _AT_LEAST["admin"] or (team.units_map or {}).get("repo.code") in enough:
                try:
                    group.logins.extend(await self._members(team))
                except Refused:
                    group.hidden.append(f"the team {team.name}")
        try:
            async for user in self._gitea.each("", f"{path}/collaborators", User):
                granted = await self._gitea.get("", f"{path}/collaborators/{user.login}/permission", Permission)
                group.logins.extend([user.login] if granted.permission in enough else [])
        except Refused:
            group.hidden.append("what the collaborators may do")
        return group

    async def _members(self, team: Team) -> list[str]:
        return [user.login async for user in self._gitea.each("", f"/teams/{team.id}/members", User)]

    async def _lacking(self, repository: Repository, writes: bool) -> list[Access]:
        config, name, found = self._config.current.gitea, repository.full_name, []
        if config.needs_input_label and not (await self._gitea.get("", f"/repos/{name}", _Allowed)).permissions["push"]:
            message = "the operator's account may only read, so it cannot set needsInputLabel; give it write access"
            found.append(Access(subject=f"write access to {name}", ok=False, message=message, optional=True))
        if config.trigger_label and not any(map(config.is_trigger, await self._labels(repository))):
            message = (
                f'there is no label "{config.trigger_label}" to start a session with; create it under Issues, Labels'
            )
            found.append(Access(subject=f"labels of {name}", ok=False, message=message, optional=True))
        return found

    async def _labels(self, repository: Repository) -> list[str]:
        names = []
        for owner in (f"/repos/{repository.full_name}", f"/orgs/{repository.owner_name}"):
            with contextlib.suppress(Refused):  # as when a person owns it
                names += [label.name async for label in self._gitea.each("", f"{owner}/labels", NumberedLabel)]
        return names
