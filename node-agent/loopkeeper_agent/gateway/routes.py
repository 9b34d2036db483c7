"""Which part of the gateway answers a request of one session."""

from collections.abc import Callable
from pathlib import Path

from aiohttp import web

from loopkeeper_agent.gateway.access import name_in_sandbox
from loopkeeper_agent.gateway.forge_api import ForgeApiRoute
from loopkeeper_agent.gateway.forge_rules import ForgeRules, unlisted
from loopkeeper_agent.gateway.git import GitRoute, git_call
from loopkeeper_agent.gateway.gitea import GiteaRules
from loopkeeper_agent.gateway.github.rules import GitHubRules
from loopkeeper_agent.gateway.keys import Keys
from loopkeeper_agent.gateway.models import PROVIDERS, ModelRoute
from loopkeeper_agent.gateway.policy import COUNTS_FILE, Policy
from loopkeeper_agent.gateway.proxy import Proxy
from loopkeeper_agent.gateway.refusal import Refused
from loopkeeper_agent.gateway.tally import Tally
from loopkeeper_agent.gateway.targets import Target, parse_target, plain_path
from loopkeeper_agent.gateway.upstream import Upstream
from loopkeeper_api.host_rules import HostRules

FORGES: dict[str, Callable[[Keys, Tally, Upstream], ForgeRules]] = {"github": GitHubRules, "gitea": GiteaRules}


class Routes:
    def __init__(self, directory: Path, policy: Policy, changed: Callable[[], None]) -> None:
        self._policy, self._hosts = policy, HostRules(policy.allow)
        self._tally = tally = Tally(directory / COUNTS_FILE, lambda: self._policy, changed)
        self._upstream = upstream = Upstream()
        keys = Keys(lambda: self._policy)
        self._models = ModelRoute(lambda: self._policy, keys, tally, upstream)
        self._proxy = Proxy(lambda: self._hosts, tally, upstream)
        self._git, self._api = GitRoute(upstream), ForgeApiRoute(upstream)
        self._forges = {kind: rules(keys, tally, upstream) for kind, rules in FORGES.items()}

    def apply(self, policy: Policy) -> None:
        self._policy, self._hosts = policy, HostRules(policy.allow)
        self._tally.price()
        self._models.end_if_held()
        self._proxy.end_forbidden_tunnels()

    async def close(self) -> None:
        self._proxy.close()
        await self._upstream.close()
        self._tally.close()

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            target = parse_target(request.method, request.raw_path, request.headers.get("Host", ""))
            if request.method == "CONNECT":
                return await self._proxy.tunnel(request, target)
            if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
                request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            return await self._route(request, target)
        except Refused as refusal:
            return _explain(request, refusal)

    async def _route(self, request: web.BaseRequest, target: Target) -> web.StreamResponse:
        # With a proxy set, some programs send even a request for the forwarded port in the proxy's form.
        first = target.path.split("/")[1] if target.host == "127.0.0.1" else ""
        below = target.path.removeprefix(f"/{first}") if first else ""
        if first in PROVIDERS:
            return await self._models.answer(request, PROVIDERS[first], plain_path(below), target.query)
        if (forge := self._policy.forge) and (rules := self._forges.get(forge.kind)):
            path = below if first == "forge" else rules.api_path(forge, target.host, target.path)
            if path is not None:
                return await self._api.answer(request, forge, rules, plain_path(path), target.query)
            if target.host == name_in_sandbox(forge) and (call := git_call(target.path, target.query)):
                url = forge.clone_url_of(call.repository)
                if not (forge.may_read(call.repository) or await self._proxy.reaches(url)):
                    raise unlisted(call.repository)
                return await self._git.answer(request, call, forge, rules)
        if target.proxied:
            return await self._proxy.forward(request, target)
        raise Refused("the gateway has no such route")


def _explain(request: web.BaseRequest, refusal: Refused) -> web.Response:
    """git shows plain text. gh and git-lfs show `message`, and the harnesses `error.message`."""
    if request.method == "CONNECT" or request.headers.get("User-Agent", "").startswith("git/"):
        response = web.Response(status=refusal.status, text=f"{refusal.message}\n")
    else:
        error = {"type": "permission_error" if refusal.status == 403 else "api_error", "message": refusal.message}
        body = {"type": "error", "error": error, "message": refusal.message}
        response = web.json_response(body, status=refusal.status)
    if request.method == "CONNECT":
        response.force_close()
    return response
