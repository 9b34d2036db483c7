"""Which calls of a forge's REST API a session may make, and the lookup that tells whose a pull request is."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from loopkeeper_agent.gateway.forge_rules import ApiCall, Approved, ForgeRules, check_fields, check_head, check_readable
from loopkeeper_agent.gateway.keys import Keys
from loopkeeper_agent.gateway.policy import Forge
from loopkeeper_agent.gateway.refusal import Refused
from loopkeeper_agent.gateway.tally import Tally
from loopkeeper_agent.gateway.targets import address, is_repository
from loopkeeper_agent.gateway.upstream import Upstream

NUMBER = "([1-9][0-9]{0,17})"
NOT_ALLOWED = "a session may read its repositories, and open, edit and comment on its own issue and pull request"
NOT_OWN = "a session may edit and comment on only its own issue and pull request, and the issues that it opened"
_BEYOND_THE_REPOSITORY = ("temp_clone_token", "parent", "source", "template_repository")
_IN_REPOSITORY = re.compile(r"/repos/([^/]+/[^/]+)(/.*)?")


@dataclass(frozen=True)
class RestCall:
    repository: str
    rest: str  # of the path
    item: int | None = None  # the issue or pull request that it changes, which must be the session's own


@dataclass(frozen=True)
class RestTable:
    anywhere: tuple[str, ...]  # paths that it may GET. The rest are patterns for what follows /repos/OWNER/REPO.
    readable: re.Pattern[str]
    writable: Mapping[tuple[str, str], tuple[str, ...]]  # the fields, by method and pattern; a group is the item

    def check(self, forge: Forge, call: ApiCall) -> RestCall:
        if call.method == "GET" and call.path in self.anywhere:
            return RestCall(forge.repository, call.path)
        if (found := _IN_REPOSITORY.fullmatch(call.path)) and is_repository(found[1]):
            repository, rest = found[1], found[2] or ""
            check_readable(forge, repository)
            if call.method == "GET" and self.readable.fullmatch(rest):
                return RestCall(repository, rest)
            for (method, pattern), fields in self.writable.items():
                if method == call.method and forge.is_own(repository) and (write := re.fullmatch(pattern, rest)):
                    check_fields(call.body, fields)
                    if rest == "/pulls":
                        check_head(forge, call.body.get("head"))
                    return RestCall(repository, rest, int(write[1]) if write.groups() else None)
        raise Refused(f"this call is not allowed: {NOT_ALLOWED}")


class RestRules(ForgeRules):
    table: ClassVar[RestTable]

    def __init__(self, keys: Keys, tally: Tally, upstream: Upstream) -> None:
        self._keys, self._tally, self._upstream = keys, tally, upstream

    async def approve(self, forge: Forge, call: ApiCall) -> Approved:
        checked = self.table.check(forge, call)
        token = await self.token(forge, checked.repository)
        if call.method == "GET":
            url = address(forge.api_url, call.path, call.query)
            return Approved(url, token, on_answer=_trim_repository if call.path and not checked.rest else None)
        if checked.item and not self._is_own_number(forge, checked.item):
            await self._check_own_pull(forge, checked.item, token)
        opened = self._note_opened if checked.rest == "/issues" else None
        return Approved(address(forge.api_url, call.path), token, call.body, opened)

    async def _check_own_pull(self, forge: Forge, number: int, token: str) -> None:
        url = f"{forge.api_url}/repos/{forge.repository}/pulls/{number}"
        status, pull = await self._upstream.ask("GET", url, f"token {token}")
        check_answered(status)
        head = (pull or {}).get("head") or {}
        if head.get("ref") not in forge.branches or not forge.is_own((head.get("repo") or {}).get("full_name", "")):
            raise Refused(NOT_OWN)

    def _is_own_number(self, forge: Forge, number: int) -> bool:
        return number in (*forge.items, *self._tally.opened)

    def _note_opened(self, issue: Any) -> None:
        if found := re.search(r"(?:^|/issues/)([0-9]+)$", str(issue.get("number") or issue.get("url"))):
            self._tally.note_opened(int(found[1]))


def check_answered(status: int) -> None:
    if status not in (200, 404):
        raise Refused(f"the forge answered {status} when asked whose this is; check the harnesses' token", 502)


def _trim_repository(repository: Any) -> None:
    for name in _BEYOND_THE_REPOSITORY:
        repository.pop(name, None)
