"""The token for a repository: the harnesses' own, or a short one of the agents' App."""

import jwt
from cachetools import TTLCache
from gidgethub.apps import get_jwt

from loopkeeper_agent.gateway import variables
from loopkeeper_agent.gateway.keys import Keys
from loopkeeper_agent.gateway.policy import Forge
from loopkeeper_agent.gateway.refusal import Refused
from loopkeeper_agent.gateway.upstream import Upstream
from loopkeeper_api.workitem import GITHUB_HOST

_WRITTEN = ("contents", "issues", "pull_requests")
_READ = ("metadata", "checks", "statuses", "actions")
_REUSED_FOR = 45 * 60  # of the hour that GitHub gives


class RepositoryTokens:
    def __init__(self, keys: Keys, upstream: Upstream) -> None:
        self._keys, self._upstream = keys, upstream
        self._minted: TTLCache[tuple[str, str, str], str] = TTLCache(256, _REUSED_FOR)

    async def get(self, forge: Forge, repository: str) -> str:
        if (app := self._keys.get(variables.APP_ID)) and (key := self._keys.get(variables.APP_KEY)):
            if not (token := self._minted.get(entry := (app, key, repository.lower()))):
                token = self._minted[entry] = await self._mint(forge, repository, _as_app(app, key))
            return token
        self_hosted = forge.host != GITHUB_HOST and not forge.host.endswith(".ghe.com")
        enterprise = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"] if self_hosted else []
        found = self._keys.first([*enterprise, "GH_TOKEN", "GITHUB_TOKEN"])
        return found[1] if found else ""

    async def _mint(self, forge: Forge, repository: str, as_app: str) -> str:
        status, found = await self._upstream.ask("GET", f"{forge.api_url}/repos/{repository}/installation", as_app)
        if status == 200:
            # Asking for a permission that the App lacks is an error.
            granted = {name: level for name, level in found["permissions"].items() if name in _WRITTEN + _READ}
            writes = _WRITTEN if forge.is_own(repository) else ()
            wanted = {
                "repositories": [repository.partition("/")[2]],
                "permissions": {name: level if name in writes else "read" for name, level in granted.items()},
            }
            url = f"{forge.api_url}/app/installations/{found['id']}/access_tokens"
            status, minted = await self._upstream.ask("POST", url, as_app, wanted)
            if status == 201:
                return str(minted["token"])
        raise Refused(
            f"GitHub gives the agents' App no token for {repository} ({status}); "
            f"install it there, and check {variables.APP_ID} and {variables.APP_KEY}",
            502 if status >= 500 else 403,
        )


def _as_app(app: str, key: str) -> str:
    pem = key.replace("\\n", "\n")  # as an env file spells line ends
    try:
        return f"Bearer {get_jwt(app_id=app, private_key=pem)}"
    except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
        raise Refused(f"{variables.APP_KEY} is not a private key; give it the App's whole .pem file") from None
