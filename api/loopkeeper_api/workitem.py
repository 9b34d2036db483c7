"""Work-item refs: every spelling of one issue or pull request, parsed to one value."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

GITHUB, GITEA = "github", "gitea"
FORGE_NAMES = {GITHUB: "GitHub", GITEA: "Gitea"}
GITHUB_HOST = "github.com"
MAX_REF_LENGTH = 512
REF_HELP = (
    "write github:OWNER/REPO#NUMBER, github:HOST/OWNER/REPO#NUMBER, OWNER/REPO#NUMBER, "
    "a GitHub URL, gitea:HOST/OWNER/REPO#NUMBER, or PROVIDER:KEY such as jira:PROJ-7"
)

# The API server checks refs with these same patterns, so they keep to what both Python and RE2 read.
_PROVIDER = r"[A-Za-z][A-Za-z0-9]*"
_HOST = r"[A-Za-z0-9][A-Za-z0-9.-]*(?::[0-9]+)?"
_PART = r"(?:[A-Za-z0-9._-]{3,100}|[A-Za-z0-9_-][A-Za-z0-9._-]?|[.][A-Za-z0-9_-])"  # never . or ..
_NUMBER = r"[1-9][0-9]{0,11}"
REPO_PATTERN = rf"(?:({_PROVIDER}):(?:({_HOST})/)?)?({_PART})/({_PART})#({_NUMBER})"
URL_PATTERN = rf"https?://({_HOST})/({_PART})/({_PART})/(?:issues|pull)/({_NUMBER})(?:[/?#][!-~]*)?"
KEY_PATTERN = rf"({_PROVIDER}):([A-Za-z0-9][A-Za-z0-9._-]*)"


@dataclass(frozen=True, eq=False, slots=True)
class WorkItem:
    """An issue, pull request or ticket. It keeps its spelling, and compares without regard to case."""

    provider: str
    owner: str = ""
    repo: str = ""
    number: int = 0
    host: str = ""  # empty for github.com
    ticket: str = ""  # for providers that have no repositories
    key: str = field(init=False, repr=False)  # the same for every spelling of this item

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", str(self).lower())

    @staticmethod
    def github(owner: str, repo: str, number: int, host: str = GITHUB_HOST) -> "WorkItem":
        return parse(f"{GITHUB}:{host}/{owner}/{repo}#{number}")

    @property
    def path(self) -> tuple[str, ...]:
        """The parts after the provider."""
        if self.ticket:
            return (self.ticket,)
        return (*filter(None, [self.host]), self.owner, self.repo, str(self.number))

    @property
    def github_host(self) -> str | None:
        return (self.host or GITHUB_HOST) if self.provider == GITHUB else None

    @property
    def forge(self) -> str:
        """Which forge answers for it. GitHub's side also explains why an item of no forge gets no comment."""
        return GITEA if self.provider == GITEA else GITHUB

    @property
    def server(self) -> tuple[str, str]:
        """The provider and the host."""
        return self.provider, self.github_host or self.host

    def __str__(self) -> str:
        if self.ticket:
            return f"{self.provider}:{self.ticket}"
        return f"{self.provider}:{'/'.join(self.path[:-1])}#{self.number}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WorkItem) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


@lru_cache(maxsize=1024)
def parse(ref: str) -> WorkItem:
    """Read a ref in any of its spellings. Raises ValueError with the forms that are allowed."""
    if len(ref) > MAX_REF_LENGTH:
        raise ValueError(f"a work item has at most {MAX_REF_LENGTH} characters, not {len(ref)}")
    text = ref.strip(" \t\r\n")
    if found := re.fullmatch(URL_PATTERN, text):
        return _in_repository(GITHUB, *found.groups())
    if found := re.fullmatch(REPO_PATTERN, text):
        return _in_repository(*found.groups())
    if (found := re.fullmatch(KEY_PATTERN, text)) and found[1].lower() != GITHUB:
        return WorkItem(found[1].lower(), ticket=found[2])
    raise ValueError(f"{ref!r} is not a work item; {REF_HELP}")


def _in_repository(provider: str | None, host: str | None, owner: str, repo: str, number: str) -> WorkItem:
    provider, host = (provider or GITHUB).lower(), (host or "").lower()
    if provider == GITHUB and host in (GITHUB_HOST, f"www.{GITHUB_HOST}"):
        host = ""
    return WorkItem(provider, owner, repo, int(number), host)
