"""The two things that only GitHub's GraphQL API tells: who last edited a text, and which threads are resolved."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import AwareDatetime, BaseModel, Field

from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.forge_errors import Refused, Unavailable
from loopkeeper_operator.forges.github.client import GitHub
from loopkeeper_operator.intake.events import Person

M = TypeVar("M", bound=BaseModel)

_LAST_EDIT = "query($id: ID!) { node(id: $id) { ... on Comment { body lastEditedAt editor { __typename login } } } }"
_THREADS = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(last: 100) { nodes { isResolved comments(first: 1) { nodes { fullDatabaseId } } } } } } }"""


@dataclass(frozen=True)
class Edit:
    at: datetime
    by: Person | None
    body: str  # as that edit left it


class _Reply(BaseModel, Generic[M]):
    data: M | None = None
    errors: list[dict[str, Any]] = []


class _Nodes(BaseModel, Generic[M]):
    nodes: list[M]


class _Actor(BaseModel):
    kind: str = Field(alias="__typename")
    login: str


class _Text(BaseModel):
    body: str
    edited_at: AwareDatetime | None = Field(alias="lastEditedAt")
    editor: _Actor | None


class _Node(BaseModel):
    node: _Text | None


class _First(BaseModel):
    id: int = Field(alias="fullDatabaseId")


class _Thread(BaseModel):
    resolved: bool = Field(alias="isResolved")
    comments: _Nodes[_First]


class _Pull(BaseModel):
    threads: _Nodes[_Thread] = Field(alias="reviewThreads")


class _Repository(BaseModel):
    pull: _Pull | None = Field(alias="pullRequest")


class _Threads(BaseModel):
    repository: _Repository | None


async def last_edit(github: GitHub, owner: str, node_id: str) -> Edit | None:
    """Of an item's description or of a comment."""
    text = (await _query(github, owner, _LAST_EDIT, {"id": node_id}, _Reply[_Node])).node
    if not text or not text.edited_at:
        return None
    editor = text.editor
    return Edit(text.edited_at, Person(editor.login, editor.kind == "Bot") if editor else None, text.body)


async def open_threads(github: GitHub, item: WorkItem) -> set[int]:
    """The ids of their first comments, among the newest 100 threads."""
    variables = {"owner": item.owner, "name": item.repo, "number": item.number}
    repository = (await _query(github, item.owner, _THREADS, variables, _Reply[_Threads])).repository
    threads = repository.pull.threads.nodes if repository and repository.pull else []
    return {first.id for thread in threads if not thread.resolved for first in thread.comments.nodes}


async def _query(github: GitHub, owner: str, query: str, variables: dict[str, Any], model: type[_Reply[M]]) -> M:
    """A failed query is answered with 200. An Enterprise Server has /api/graphql beside /api/v3."""
    path = "/../graphql" if github.api.endswith("/api/v3") else "/graphql"
    reply = await github.create(owner, path, {"query": query, "variables": variables}, model)
    if reply.errors or not reply.data:
        error = reply.errors[0] if reply.errors else {}
        kind = Unavailable if error.get("type") == "RATE_LIMITED" else Refused
        raise kind(200, f"GitHub's GraphQL API answered: {str(error.get('message', 'nothing'))[:200]}")
    return reply.data
