"""Who may do what on GitHub: the members of teams, people with a role, and the operator itself."""

from dataclasses import dataclass
from urllib.parse import quote

from loopkeeper_api.runtime.clock import Clock
from loopkeeper_operator.forge_errors import Refused
from loopkeeper_operator.forges.github.client import GitHub
from loopkeeper_operator.forges.github.credentials import App
from loopkeeper_operator.forges.github.objects import Collaborator, Installation
from loopkeeper_operator.forges.objects import Repository, User
from loopkeeper_operator.forges.polling.accounts import Accounts, Group
from loopkeeper_operator.forges.polling.position import Access

_PERMISSION = {"write": "push", "maintain": "maintain", "admin": "admin"}


@dataclass(frozen=True)
class _Read:
    permission: str
    path: str
    without_it: str
    optional: bool = True


_READS = (
    _Read("Issues: read", "/issues", "issues and their comments cannot be read", optional=False),
    _Read("Pull requests: read", "/pulls", "pull requests and their reviews cannot be read", optional=False),
    _Read("Checks: read", "/commits/{branch}/check-runs", "failed checks come only by webhook, with no annotations"),
    _Read("Commit statuses: read", "/commits/{branch}/status", "failed commit statuses are not heard"),
    _Read("Actions: read", "/actions/runs", "a failed check comes without its log"),
)
_WRITES = {"issues": "Issues: write", "pull_requests": "Pull requests: write"}


class GitHubAccounts(Accounts):
    for_teams = "check its spelling, and give the credentials Members: read (a classic token: read:org)"
    for_roles = (
        "give the credentials Metadata: read, from an account with write access (a classic token: repo, read:org)"
    )

    def __init__(self, github: GitHub, clock: Clock) -> None:
        super().__init__(clock)
        self._github = github

    async def team(self, team: str) -> Group:
        org, slug = team.split("/")
        members = self._github.each(org, f"/orgs/{org}/teams/{slug.lower()}/members", User)
        return Group([member.login async for member in members])

    async def role(self, repository: Repository, role: str) -> Group:
        people = self._github.each(repository.owner_name, f"/repos/{repository.full_name}/collaborators", Collaborator)
        return Group([each.login async for each in people if each.permissions.get(_PERMISSION[role])])

    async def _lacking(self, repository: Repository, writes: bool) -> list[Access]:
        """Only an App can learn whether it may write without writing."""
        name = repository.full_name
        found = [
            _lacks(name, r.permission, r.without_it, r.optional) for r in _READS if await self._refused(repository, r)
        ]
        if writes and isinstance(self._github.credentials, App):
            granted = await self._granted(repository.owner_name)
            missing = (permission for key, permission in _WRITES.items() if granted.get(key) != "write")
            found += [_lacks(name, each, "nothing can be posted there", optional=False) for each in missing]
        return found

    async def _refused(self, repository: Repository, read: _Read) -> bool:
        path = read.path.format(branch=quote(repository.default_branch, safe=""))
        try:
            await self._github.send(repository.owner_name, "GET", f"/repos/{repository.full_name}{path}?per_page=1")
        except Refused as error:
            return error.status == 403
        return False

    async def _granted(self, owner: str) -> dict[str, str]:
        async for installation in self._github.each("", "/app/installations", Installation):
            if installation.account and installation.account.login.lower() == owner.lower():
                return installation.permissions
        return {}


def _lacks(repository: str, permission: str, without_it: str, optional: bool) -> Access:
    message = f"the credentials lack {permission}, so {without_it}; grant it in the settings of the App or the token"
    return Access(subject=f"{permission} in {repository}", ok=False, message=message, optional=optional or None)
