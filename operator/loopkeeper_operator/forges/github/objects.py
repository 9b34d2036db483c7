"""The parts of GitHub's objects that loopkeeper reads, the same in a webhook and in the REST API."""

from datetime import datetime
from functools import cache
from typing import Any, TypeVar

from pydantic import AwareDatetime, BaseModel, Field, RootModel, ValidationError

M = TypeVar("M", bound=BaseModel)

PAGE_SIZE = 100


class User(BaseModel):
    """Wherever one is None, the account was deleted."""

    id: int = 0
    login: str = ""  # an enterprise has none
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot" or self.login.endswith("[bot]")


class Collaborator(User):
    permissions: dict[str, bool] = {}


class App(BaseModel):
    slug: str


class Installation(BaseModel):
    id: int
    account: User | None = None
    permissions: dict[str, str] = {}


class InstallationToken(BaseModel):
    token: str = Field(repr=False)
    expires_at: AwareDatetime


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


class InstalledRepositories(BaseModel):
    repositories: list[Repository]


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
    mergeable: bool | None = None  # None in lists, and until GitHub has worked it out
    head: Branch | None = None
    base: Branch = Branch()
    pull_request: dict[str, Any] | None = None

    @property
    def is_pull(self) -> bool:
        return self.head is not None or self.pull_request is not None


class IssueEvent(BaseModel):
    id: int
    event: str
    actor: User | None = None
    created_at: AwareDatetime
    label: Label | None = None
    assignee: User | None = None
    assigner: User | None = None
    rename: dict[str, str] | None = None  # from, to
    issue: Issue | None = None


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
    line: int | None = None
    start_line: int | None = None
    original_line: int | None = None
    original_start_line: int | None = None
    in_reply_to_id: int | None = None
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


class CheckOutput(BaseModel):
    title: str | None = None
    summary: str | None = None


class CheckedPull(BaseModel):
    number: int = Field(ge=1, lt=10**12)
    base: Branch = Branch()


class CheckRun(BaseModel):
    id: int
    name: str
    head_sha: str
    conclusion: str | None = None
    completed_at: AwareDatetime | None = None
    html_url: str | None = None
    output: CheckOutput = CheckOutput()
    pull_requests: list[CheckedPull] = []


class CheckAnnotation(BaseModel):
    path: str
    start_line: int
    annotation_level: str | None = None
    title: str | None = None
    message: str | None = None


class CheckRuns(BaseModel):
    check_runs: list[CheckRun]


class CommitStatus(BaseModel):
    context: str
    state: str
    description: str | None = None
    target_url: str | None = None
    updated_at: AwareDatetime


class CommitStatuses(BaseModel):
    statuses: list[CommitStatus]


@cache
def page_of(model: type[M]) -> type[RootModel[list[M]]]:
    return RootModel[list[model]]  # type: ignore[valid-type]


def is_full(page: BaseModel) -> bool:
    """For a page that is a bare list. The others carry a total, so their ETag changes as the list grows."""
    return isinstance(page, RootModel) and len(page.root) >= PAGE_SIZE


def explain(error: ValidationError) -> str:
    """The first fault, without the input: that may be somebody's text."""
    first = error.errors(include_input=False)[0]
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
