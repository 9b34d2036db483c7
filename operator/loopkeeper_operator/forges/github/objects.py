"""The parts of the objects that only GitHub has, the same in a webhook and in the REST API."""

from pydantic import AwareDatetime, BaseModel, Field, RootModel

from loopkeeper_operator.forges import objects
from loopkeeper_operator.forges.objects import Branch, Issue, Label, Repository, User

PAGE_SIZE = 100


class Comment(objects.Comment):
    line: int | None = None
    start_line: int | None = None
    original_line: int | None = None
    original_start_line: int | None = None
    in_reply_to_id: int | None = None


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


class InstalledRepositories(BaseModel):
    repositories: list[Repository]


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


def is_full(page: BaseModel) -> bool:
    """For a page that is a bare list. The others carry a total, so their ETag changes as the list grows."""
    return isinstance(page, RootModel) and len(page.root or ()) >= PAGE_SIZE
