"""The parts of the REST objects that loopkeeper reads, as far as Gitea has them in GitHub's shape."""

from datetime import datetime
from functools import cache
from typing import Any, TypeVar

from pydantic import AliasChoices, AwareDatetime, BaseModel, Field, RootModel, ValidationError

M = TypeVar("M", bound=BaseModel)


class User(BaseModel):
    """Wherever one is None, the account was deleted."""

    id: int = 0
    login: str = ""  # an enterprise has none
    type: str = "User"
    email: str | None = None

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot" or self.login.endswith("[bot]") or self.id < 0  # as for Gitea Actions


class Repository(BaseModel):
    id: int = 0
    full_name: str
    archived: bool = False
    default_branch: str = "main"

    @property
    def owner_name(self) -> str:
        return self.full_name.partition("/")[0]

    @property
    def name(self) -> str:
        return self.full_name.partition("/")[2]


class Label(BaseModel):
    name: str | None = None


class Identified(BaseModel):
    id: int


class BranchRepository(Identified):
    default_branch: str = ""


class Branch(BaseModel):
    ref: str = ""
    sha: str = ""
    repo: BranchRepository | None = None


class Issue(BaseModel):
    """An issue or a pull request."""

    number: int = Field(ge=1, lt=10**12)
    node_id: str = ""
    repository_url: str = ""
    title: str = ""
    body: str | None = None
    html_url: str = ""
    user: User | None = None
    state: str = "open"
    labels: list[Label] = []
    updated_at: AwareDatetime
    closed_at: AwareDatetime | None = None
    assignees: list[User | None] | None = None
    comments: int | None = None
    draft: bool | None = None
    merged_at: AwareDatetime | None = None
    mergeable: bool | None = None  # None in lists, and until the forge has worked it out
    head: Branch | None = None
    base: Branch = Branch()
    pull_request: dict[str, Any] | None = None

    @property
    def is_pull(self) -> bool:
        return self.head is not None or self.pull_request is not None


class Comment(BaseModel):
    """On the conversation, or with a path on a diff."""

    id: int
    body: str | None = None
    html_url: str = ""
    issue_url: str = ""
    user: User | None = None
    created_at: AwareDatetime
    updated_at: AwareDatetime | None = None
    pull_request_review_id: int | None = None
    path: str = ""
    diff_hunk: str = ""
    pull_request_url: str = ""
    node_id: str = ""

    @property
    def changed_at(self) -> datetime:
        return self.updated_at or self.created_at


class Review(BaseModel):
    id: int
    body: str | None = None
    html_url: str = ""
    user: User | None = None
    state: str
    submitted_at: AwareDatetime | None = None  # None while it is a draft


class CommitStatus(BaseModel):
    context: str
    state: str = Field(validation_alias=AliasChoices("state", "status"))
    description: str | None = None
    target_url: str | None = None
    updated_at: AwareDatetime


class CommitStatuses(BaseModel):
    statuses: list[CommitStatus] | None = None


@cache
def page_of(model: type[M]) -> type[RootModel[list[M] | None]]:
    """Gitea writes some empty lists as null."""
    return RootModel[list[model] | None]  # type: ignore[valid-type]


def explain(error: ValidationError) -> str:
    """The first fault, without the input: that may be somebody's text."""
    first = error.errors(include_input=False)[0]
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
