"""What the agent and the gateway tell each other, in two files of a directory that no sandbox sees."""

from fnmatch import fnmatchcase

from loopkeeper_api.config import Price
from loopkeeper_api.meta import Model

DIRECTORY = "gateway"  # in the session's directory
POLICY_FILE = "policy.json"  # the agent writes it
COUNTS_FILE = "counts.json"  # the gateway writes it


class Forge(Model):
    """Where the session's repository is, and what it may do there."""

    kind: str = "github"  # the work item's provider
    host: str
    api_url: str
    web_url: str = ""  # where people clone from, if that is not https://HOST
    clone_url: str  # with {owner} and {repo}, and perhaps {host}
    repository: str  # OWNER/REPO
    items: list[int] = []  # its own issue or pull request, and the linked ones in that repository
    branches: list[str] = []  # those that it may push, without refs/heads/. Never taken from the sandbox's files.
    read_repositories: list[str] = []  # OWNER/REPO, where * stands for any characters

    def is_own(self, repository: str) -> bool:
        return repository.lower() == self.repository.lower()

    def may_read(self, repository: str) -> bool:
        listed = (fnmatchcase(repository.lower(), pattern.lower()) for pattern in self.read_repositories)
        return self.is_own(repository) or any(listed)

    def clone_url_of(self, repository: str) -> str:
        owner, _, repo = repository.partition("/")
        return self.clone_url.format(host=self.host, owner=owner, repo=repo)


class Policy(Model):
    socket: str  # its path in the session host. The sandbox mounts that directory, read-only.
    forge: Forge | None = None
    allow: list[str] = []  # sandbox.network.allow
    keys: dict[str, str] = {}  # Secrets.keys: the key of the credentials that fills a variable
    withheld: list[str] = []  # Secrets.withheld
    settings: dict[str, str] = {}  # the harness's env, for a base URL that the config sets
    running: bool = False  # the model gets requests only while this is true. Git and the proxy do not depend on it.
    hold: str | None = None  # why the model gets no request although the session runs, as for budget.perDay
    budget: float | None = None
    spent: float = 0  # by the harness's count. Read once, when a session first gets a sandbox.
    prices: dict[str, Price] = {}
