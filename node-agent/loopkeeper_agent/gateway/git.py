"""Git over HTTP: reading the listed repositories, and pushing the session's own branch."""

import base64
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

from aiohttp import ClientResponse, web

from loopkeeper_agent.gateway import pushes
from loopkeeper_agent.gateway.forge_rules import ForgeRules, unlisted
from loopkeeper_agent.gateway.large_files import LargeFiles
from loopkeeper_agent.gateway.policy import Forge
from loopkeeper_agent.gateway.refusal import Refused
from loopkeeper_agent.gateway.targets import is_repository
from loopkeeper_agent.gateway.upstream import Body, Upstream, picked, relay, streamed

_PATH = re.compile(r"/([^/]+/[^/]+?)(?:\.git)?/(info/refs|git-upload-pack|git-receive-pack|info/lfs/.*)")
_READS = {("GET", "info/refs?service=git-upload-pack"), ("POST", "git-upload-pack")}
_WRITES = {("GET", "info/refs?service=git-receive-pack"), ("POST", "git-receive-pack")}
_HEADERS = ("Accept", "Accept-Encoding", "Content-Type", "Content-Length", "Git-Protocol", "User-Agent")


@dataclass(frozen=True)
class GitCall:
    repository: str
    action: str  # what follows the repository in the address, with the query


def git_call(path: str, query: str) -> GitCall | None:
    if (found := _PATH.fullmatch(path)) and is_repository(found[1]):
        return GitCall(found[1], f"{found[2]}?{query}" if query else found[2])
    return None


class GitRoute:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream, self._large_files = upstream, LargeFiles(upstream)

    async def answer(
        self, request: web.BaseRequest, call: GitCall, forge: Forge, rules: ForgeRules
    ) -> web.StreamResponse:
        """A repository that is not listed is read as anybody could, with no token."""
        repository, base = call.repository, forge.clone_url_of(call.repository)
        listed = forge.may_read(repository)
        if not base.startswith(("http://", "https://")):
            raise Refused("in a sandbox, workspace.cloneUrl must be an http or https address")
        login = _basic(await rules.token(forge, repository)) if listed else {}
        if call.action.startswith("info/lfs/"):
            return await self._large_files.answer(request, forge, repository, call.action, login)
        headers, body = picked(request.headers, *_HEADERS) | login, streamed(request)
        if (request.method, call.action) in _READS:
            headers |= picked(request.headers, "Content-Encoding")
        elif (request.method, call.action) not in _WRITES:
            raise Refused("the gateway passes on only git's smart HTTP protocol")
        elif not forge.is_own(repository):
            raise Refused(f"this session may push only to {forge.repository}")
        elif request.method == "POST":
            push = await pushes.read_push(request.content.readexactly)
            if refused := pushes.objections(push, forge.branches):
                return await _reject(request, pushes.report(push, refused))
            body = _whole(push, request)
            if not push.updates:
                headers.pop("Content-Length", None)
        async with self._upstream.send(request.method, f"{base}/{call.action}", headers, body) as answer:
            _check(answer, repository, listed)
            return await relay(request, answer)


def _basic(token: str) -> dict[str, str]:
    return {"Authorization": f"Basic {base64.b64encode(f'x-access-token:{token}'.encode()).decode()}"} if token else {}


def _whole(push: pushes.Push, request: web.BaseRequest) -> Body:
    async def pieces() -> AsyncIterator[bytes]:
        yield push.head
        async for piece in request.content.iter_any():
            yield piece

    # Before a large push, git tries the connection with one that changes no ref. Nothing may ride behind that.
    return pieces() if push.updates else push.head


async def _reject(request: web.BaseRequest, report: bytes) -> web.Response:
    async for _ in request.content.iter_any():  # git reads no answer before it has sent the pack
        pass
    return web.Response(body=report, content_type="application/x-git-receive-pack-result")


def _check(answer: ClientResponse, repository: str, listed: bool) -> None:
    """A 401 would have git ask for a password, and a redirect would lead it around the gateway's token."""
    if not listed and answer.status in (401, 403, 404):
        raise unlisted(repository)
    if answer.status == 401:
        raise Refused(f"the forge refuses the harnesses' token for {repository}; check that it is set and valid")
    if 300 <= answer.status < 400:
        raise Refused(f"{repository} has moved; use its new name")
