"""Which calls of Gitea's API a session may make."""

import re
from urllib.parse import parse_qsl

from loopkeeper_agent.gateway.access import name_in_sandbox
from loopkeeper_agent.gateway.forge_rules import ApiCall, Approved
from loopkeeper_agent.gateway.policy import Forge
from loopkeeper_agent.gateway.refusal import Refused
from loopkeeper_agent.gateway.rest import NUMBER, RestRules, RestTable
from loopkeeper_agent.gateway.variables import GITEA_TOKEN

# Not an issue's timeline or dependencies, nor a comparison with a fork: they show other repositories.
_READABLE = re.compile(
    r"""|/issues(/[0-9]+(/comments|/labels|/reactions)?|/comments(/[0-9]+)?)?
    |/pulls(/[0-9]+(\.diff|/commits|/files|/reviews(/[0-9]+(/comments)?)?)?)?
    |/(contents|raw|branches|tags|labels|milestones|releases|languages|assignees)(/.*)?
    |/(commits|compare|statuses)(/[^:]*)?
    |/git/(blobs|commits|refs|tags|trees)/.*
    |/actions/(runs|jobs)(/.*)?""",
    re.VERBOSE,
)
_WRITABLE = {
    ("POST", "/issues"): ("title", "body"),
    ("POST", "/pulls"): ("title", "body", "head", "base"),
    ("PATCH", f"/(?:issues|pulls)/{NUMBER}"): ("title", "body"),
    ("POST", f"/issues/{NUMBER}/comments"): ("body",),
}
# Not `sudo`, with which an administrator's token acts as anybody.
_QUERY = ("page", "limit", "state", "type", "labels", "q", "since", "before", "sort", "ref", "sha", "path", "recursive")


class GiteaRules(RestRules):
    table = RestTable(("/user", "/version"), _READABLE, _WRITABLE)

    def api_path(self, forge: Forge, host: str, path: str) -> str | None:
        return path.removeprefix("/api/v1") if host == name_in_sandbox(forge) and path.startswith("/api/v1/") else None

    async def token(self, forge: Forge, repository: str) -> str:
        return found[1] if (found := self._keys.first([GITEA_TOKEN])) else ""

    async def approve(self, forge: Forge, call: ApiCall) -> Approved:
        names = (name for name, _ in parse_qsl(call.query.replace(";", "&"), keep_blank_values=True))
        if other := next((name for name in names if name not in _QUERY), None):
            raise Refused(f"this session may not use the parameter {other[:50]}; it may use {', '.join(_QUERY)}")
        return await super().approve(forge, call)
