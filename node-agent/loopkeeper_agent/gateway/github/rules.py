"""GitHub's rules, with the lookups that tell whose an issue, a pull request or an id is."""

import re
from typing import Any

from loopkeeper_agent.gateway.access import name_in_sandbox
from loopkeeper_agent.gateway.forge_rules import ApiCall, Approved
from loopkeeper_agent.gateway.github.operations import check_graphql
from loopkeeper_agent.gateway.github.rest import GITHUB_REST
from loopkeeper_agent.gateway.github.tokens import RepositoryTokens
from loopkeeper_agent.gateway.keys import Keys
from loopkeeper_agent.gateway.policy import Forge
from loopkeeper_agent.gateway.refusal import Refused
from loopkeeper_agent.gateway.rest import NOT_OWN, RestRules, check_answered
from loopkeeper_agent.gateway.tally import Tally
from loopkeeper_agent.gateway.upstream import Upstream
from loopkeeper_api.meta import Json

_LOOKUP = """
query($id: ID!) { node(id: $id) {
  __typename ...issue ...pull
  ... on Repository { nameWithOwner }
  ... on IssueComment { viewerDidAuthor issue { ...issue } onPull: pullRequest { ...pull } }
  ... on PullRequestReviewThread { pullRequest { ...pull } }
} }
fragment issue on Issue { number repository { nameWithOwner } }
fragment pull on PullRequest { number repository { nameWithOwner } headRefName isCrossRepository }
"""


class GitHubRules(RestRules):
    table = GITHUB_REST

    def __init__(self, keys: Keys, tally: Tally, upstream: Upstream) -> None:
        super().__init__(keys, tally, upstream)
        self._tokens = RepositoryTokens(keys, upstream)

    def api_path(self, forge: Forge, host: str, path: str) -> str | None:
        name = name_in_sandbox(forge)
        if host == f"api.{name}":
            return path
        found = re.fullmatch(r"/api(?:/v3(/.*)?|(/graphql))", path) if host == name else None
        return (found[1] or found[2] or "/") if found else None

    async def token(self, forge: Forge, repository: str) -> str:
        return await self._tokens.get(forge, repository)

    async def approve(self, forge: Forge, call: ApiCall) -> Approved:
        if (call.method, call.path) == ("POST", "/graphql"):
            return await self._approve_graphql(forge, call.body)
        return await super().approve(forge, call)

    async def _approve_graphql(self, forge: Forge, body: Json) -> Approved:
        operation = check_graphql(forge, body)
        url = f"{forge.api_url.removesuffix('/v3')}/graphql"
        token = await self.token(forge, next(iter(operation.repositories), forge.repository))
        for id in operation.read_ids:
            node = await self._look_up(url, token, id)
            if "repository" not in node or not forge.may_read(node["repository"]["nameWithOwner"]):
                raise Refused("this id is no issue or pull request of a repository that the session may read")
        for mutation, id in operation.changes:
            if not self._may_change(forge, mutation, await self._look_up(url, token, id)):
                raise Refused(NOT_OWN)
        opens = any(mutation == "createIssue" for mutation, _ in operation.changes)
        return Approved(url, token, operation.body, self._note_opened_by_graphql if opens else None)

    async def _look_up(self, url: str, token: str, id: str) -> Json:
        question = {"query": _LOOKUP, "variables": {"id": id}}
        status, answer = await self._upstream.ask("POST", url, f"token {token}", question)
        check_answered(status)
        return ((answer or {}).get("data") or {}).get("node") or {}

    def _may_change(self, forge: Forge, mutation: str, node: Json) -> bool:
        if mutation.startswith("create"):
            return forge.is_own(node.get("nameWithOwner", ""))
        if mutation == "updateIssueComment" and not node.get("viewerDidAuthor"):
            return False
        item = node.get("onPull") or node.get("pullRequest") or node.get("issue") or node
        return "repository" in item and forge.is_own(item["repository"]["nameWithOwner"]) and self._is_own(forge, item)

    def _is_own(self, forge: Forge, item: Json) -> bool:
        from_own_branch = item.get("headRefName") in forge.branches and not item["isCrossRepository"]
        return from_own_branch or self._is_own_number(forge, item["number"])

    def _note_opened_by_graphql(self, answer: Any) -> None:
        self._note_opened(((answer.get("data") or {}).get("createIssue") or {}).get("issue") or {})
