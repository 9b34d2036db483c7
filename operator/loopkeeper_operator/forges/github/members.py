"""Finds who is in the authorised teams or has the authorised role, and stores that for the receivers."""

from functools import partial

import structlog

from loopkeeper_api.github_config import GitHubConfig
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import KubeError
from loopkeeper_operator.forge_errors import ForgeError, Refused
from loopkeeper_operator.forges.github.client import GitHub
from loopkeeper_operator.forges.github.objects import Collaborator, Repository, User
from loopkeeper_operator.forges.github.position import Access
from loopkeeper_operator.forges.github.translation import in_repository
from loopkeeper_operator.intake.audience import LAPSE_SECONDS, Members, role_key, team_key
from loopkeeper_operator.intake.shared_map import SharedMap

log = structlog.get_logger()

REFRESH_SECONDS = 300.0

_PERMISSION = {"write": "push", "maintain": "maintain", "admin": "admin"}
_FOR_TEAMS = "check its spelling, and give the credentials Members: read (a classic token: read:org)"
_FOR_ROLES = "give the credentials Metadata: read, from an account with write access (a classic token: repo, read:org)"


class MemberReader:
    def __init__(self, github: GitHub, stored: SharedMap, clock: Clock) -> None:
        self._github, self._stored, self._clock = github, stored, clock

    async def refresh(self, config: GitHubConfig, repositories: list[Repository]) -> list[Access]:
        """What cannot be read just now stays as it is, and lapses. What GitHub refuses to show goes at once."""
        wanted = {
            team_key(team): (f"team {team}", partial(self._team, team), _FOR_TEAMS) for team in config.authorized_teams
        }
        for repository in repositories if (role := config.authorized_role) else ():
            key = role_key(str(role), in_repository(config.host, repository.full_name))
            wanted[key] = (f"roles in {repository.full_name}", partial(self._role, repository, str(role)), _FOR_ROLES)
        changes: dict[str, str | None] = {key: None for key in self._stored.data if self._age(key) > LAPSE_SECONDS}
        access = []
        for key, (subject, read, way_out) in wanted.items():
            try:
                logins = await read()
            except ForgeError as error:
                changes |= {key: None} if isinstance(error, Refused) else {}
                hint = (
                    way_out if isinstance(error, Refused) else "its members are heard for an hour after the last read"
                )
                access.append(Access(subject=subject, ok=False, message=f"{error}; {hint}"))
                continue
            old = Members.parse(self._stored.data.get(key, ""))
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

    async def _team(self, team: str) -> frozenset[str]:
        org, slug = team.split("/")
        members = self._github.each(org, f"/orgs/{org}/teams/{slug.lower()}/members", User)
        return frozenset([member.login.lower() async for member in members])

    async def _role(self, repository: Repository, role: str) -> frozenset[str]:
        people = self._github.each(repository.owner_name, f"/repos/{repository.full_name}/collaborators", Collaborator)
        return frozenset([each.login.lower() async for each in people if each.permissions.get(_PERMISSION[role])])
