"""The configuration document: its model, and reading it with errors that name the key."""

import difflib
import re
from typing import Any, Literal, Self, get_args, get_origin

import yaml
from pydantic import Field, ValidationError, field_validator, model_validator

from loopkeeper_api.forge_config import ForgeConfig
from loopkeeper_api.gitea_config import GiteaConfig
from loopkeeper_api.github_config import GitHubConfig
from loopkeeper_api.profile_config import Profile, Tie, find_tie
from loopkeeper_api.quantities import Duration, Interval, Size, written
from loopkeeper_api.sandbox_config import Sandbox
from loopkeeper_api.section import Dollars as Dollars
from loopkeeper_api.section import HarnessName as HarnessName
from loopkeeper_api.section import ModelName as ModelName
from loopkeeper_api.section import Permissions as Permissions
from loopkeeper_api.section import Section
from loopkeeper_api.section import VariableName as VariableName
from loopkeeper_api.session import Isolation, Runner
from loopkeeper_api.workitem import GITEA, WorkItem

MAX_CONFIG_BYTES = 2**20


class ConfigError(ValueError):
    def __init__(self, message: str, tie: Tie | None = None) -> None:
        super().__init__(message)
        self.tie = tie


class Harness(Section):
    kind: Literal["claude", "codex", "opencode", "command"]
    """The adapter: how the program is started, resumed and spoken to."""
    command: list[str] = []
    """The program and its arguments. Required for kind command; for the others it replaces the program."""
    args: list[str] = []
    """More arguments, passed at every start."""
    resume_command: list[str] = []
    """For kind command: what runs after the first start. {conversationId} is replaced here and in command."""
    ready_pattern: str | None = None
    """For kind command: a regular expression that must match a line on the screen before each message."""
    messages: bool = True
    """Whether it takes messages. One that does not also gets no checkout."""
    env: dict[VariableName, str] = {}
    """Environment variables. Keys and tokens belong in the credentials, not here."""
    permissions: Permissions = "ask"
    """ask: as the program does. edits: files, and git and gh for its branch. all (a sandbox's default): never asks."""
    model: ModelName | None = None
    """The model; by default the program's own. For kind command it is in LOOPKEEPER_MODEL."""
    instructions: str = Field("", max_length=20_000)
    """Added to the program's system prompt. For kind command they are in LOOPKEEPER_INSTRUCTIONS."""

    @field_validator("ready_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern

    @model_validator(mode="after")
    def _has_program(self) -> Self:
        if self.kind == "command" and not self.command:
            raise ValueError("kind command needs a command, like command: [my-agent, --flag]")
        return self


BUILT_IN_HARNESSES: dict[str, dict[str, Any]] = {
    "claude": {"kind": "claude"},
    "codex": {"kind": "codex"},
    "opencode": {"kind": "opencode"},
    "shell": {"kind": "command", "command": ["bash"], "messages": False},
}


class Tmux(Section):
    keep_session_on_close: bool = True
    """Whether closing an item retains its session. If false, it is killed."""
    remain_on_exit: bool = True
    """Whether a pane stays when its harness exits. If false, the exit status is not known."""
    history_limit: int = Field(50000, ge=0, le=10_000_000)
    """Lines of scrollback in new sessions."""


class Announce(Section):
    enabled: bool = True
    """Whether each work item gets one comment that says how to attach."""


class Reactions(Section):
    enabled: bool = True
    """Whether comments get a reaction when they are seen, delivered or failed."""


class WebTerminal(Section):
    enabled: bool = False
    """Whether each node serves its sessions to `kubectl loop web`."""


class Idle(Section):
    suspend_after: Duration = written("30m")
    """Stop a harness that has been idle this long with nobody attached. A message wakes it."""
    stall_after: Duration = written("30m")
    """Tell a person when a turn has had no model answer and no tool result for this long. Nothing is ended."""


class Reports(Section):
    status: bool = True
    """Whether the announcement has a status block, and a failure that needs a person gets a comment."""
    replies: bool = True
    """Whether the agent's last words are posted where the message came from."""
    questions: bool = True
    """Whether the agent's questions are posted on the item."""
    cost: bool = True
    """Whether comments show what the session has cost."""


class Budget(Section):
    per_session: Dollars | None = None
    """The most that a session may spend, in US dollars, unless its spec.budget says otherwise."""
    per_day: Dollars | None = None
    """The most that all sessions together may spend in a day (UTC), in US dollars."""


class Price(Section):
    input: Dollars
    """US dollars for a million input tokens."""
    cached_input: Dollars | None = None
    """The same for input that is read from the model's cache; by default the price of input."""
    output: Dollars
    """US dollars for a million output tokens."""


class Backoff(Section):
    initial: Interval = written("1s")
    """The wait before the second respawn in a row. It doubles each time; the first is immediate."""
    max: Interval = written("5m")
    """The longest wait."""
    reset_after: Duration = written("10m")
    """A harness that ran this long starts again at once."""


class Messages(Section):
    wait_for_session: Duration = written("5m")
    """How long a message waits for a session that does not exist before it fails."""
    prune_after: Duration = written("7d")
    """How long delivered and failed messages are kept."""


class Retention(Section):
    stop_harness_after: Duration = written("1h")
    """How long a retained session's harness is left running."""
    delete_after: Duration = written("never")
    """How long after it was closed a session's resource and directory are deleted."""
    max_transcript_size: Size = written("100Mi", ge=2**16)
    """The most that a session's transcript takes on disk, at least 64Ki. The oldest output goes first."""


class Workspace(Section):
    checkout: bool = True
    """Whether the session of an item on GitHub or Gitea starts in a checkout of its repository."""
    allow_forks: bool = False
    """Whether a pull request from a fork is checked out. A checkout can carry hooks."""
    clone_url: str = Field("https://{host}/{owner}/{repo}.git", min_length=1)
    """Where to clone GitHub's repositories from."""
    max_cache_size: Size = written("10Gi")
    """The most that one repository's shared caches hold on a node. Past it the largest are emptied."""

    @field_validator("clone_url")
    @classmethod
    def _plain_template(cls, url: str) -> str:
        if unknown := set(re.findall(r"\{[^{}]*\}|[{}]", url)) - {"{host}", "{owner}", "{repo}"}:
            raise ValueError(f"unknown placeholder {min(unknown)}; known: {{host}}, {{owner}}, {{repo}}")
        if re.match(r"https?://[^/]*@", url):
            raise ValueError("must hold no credentials; give the harnesses GH_TOKEN instead")
        return url


class Config(Section):
    runner: Runner = Runner.TMUX
    """The runner of a session that names none."""
    isolation: Isolation = Isolation.SHARED
    """shared: harnesses run side by side, with the keys. sandbox: each runs apart, with none. From its next start."""
    sandbox: Sandbox = Sandbox()
    default_harness: str = "claude"
    """The harness of a session that names none."""
    harnesses: dict[HarnessName, Harness] = Field({})
    """Your harnesses, added to claude, codex, opencode and shell. An entry with one of those names changes it."""
    profiles: dict[HarnessName, Profile] = {}
    """Settings for groups of repositories."""
    max_sessions_per_node: int = Field(20, ge=0)
    """How many harnesses run on a node at once. Suspended and closed sessions do not count."""
    node_silent_after: Interval = written("40s")
    """How long an agent may go without renewing its Lease before its sessions are Unknown."""
    reschedule_after: Duration = written("never")
    """Move a silent node's sessions after this long. If the node is only cut off, they then run twice."""
    clear_orphans_after: Duration = written("5m")
    """How long a session runs on when its resource is missing but was not seen to be deleted."""
    protect_nodes: bool = True
    """Whether nodes with running sessions are marked so that autoscalers leave them alone."""
    tmux: Tmux = Tmux()
    announce: Announce = Announce()
    reactions: Reactions = Reactions()
    reports: Reports = Reports()
    budget: Budget = Budget()
    prices: dict[ModelName, Price] = {}
    """What each model costs, for harnesses that report tokens and no cost."""
    idle: Idle = Idle()
    backoff: Backoff = Backoff()
    messages: Messages = Messages()
    retention: Retention = Retention()
    workspace: Workspace = Workspace()
    web_terminal: WebTerminal = WebTerminal()
    github: GitHubConfig = GitHubConfig()
    gitea: GiteaConfig = GiteaConfig()

    @field_validator("harnesses", mode="before")
    @classmethod
    def _with_built_ins(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        merged = BUILT_IN_HARNESSES | given
        for name, built_in in BUILT_IN_HARNESSES.items():
            if isinstance(entry := merged[name] or {}, dict):
                merged[name] = built_in | entry
        return merged

    @model_validator(mode="after")
    def _default_harness_exists(self) -> Self:
        if self.default_harness not in self.harnesses:
            raise ValueError(f"defaultHarness: {self.no_such_harness(self.default_harness)}")
        return self

    @model_validator(mode="after")
    def _profiles_can_be_chosen(self) -> Self:
        taken = {name.lower(): f"harness {name}" for name in self.harnesses}
        for name, profile in self.profiles.items():
            if not profile.repositories:
                raise ValueError(f"profiles.{name}.repositories: is empty; list those it serves, like [octo/api]")
            if meant := self._meant_for_gitea(profile):
                fix = f"write gitea:{meant}, or github:{meant} if that is meant"
                raise ValueError(f"profiles.{name}.repositories: {meant} is on GitHub unless it says otherwise; {fix}")
            if profile.harness and profile.harness not in self.harnesses:
                raise ValueError(f"profiles.{name}.harness: {self.no_such_harness(profile.harness)}")
            if name.lower() in taken:
                raise ValueError(f"profiles.{name}: a label could not tell it from {taken[name.lower()]}; rename it")
            taken[name.lower()] = f"profile {name}"
        if tie := find_tie(self.profiles):
            raise tie
        return self

    def _meant_for_gitea(self, profile: Profile) -> str | None:
        only_gitea = self.gitea.repositories and not self.github.repositories
        return next((pattern for pattern in profile.repositories if only_gitea and ":" not in pattern), None)

    def section(self, provider: str) -> ForgeConfig:
        return self.gitea if provider == GITEA else self.github

    def forge(self, item: WorkItem) -> ForgeConfig:
        """The section that would apply to the item. Its `has` tells whether that is for the item's server."""
        return self.section(item.provider)

    def clone_url(self, item: WorkItem) -> str:
        """With {owner} and {repo}, and perhaps {host}."""
        return self.gitea.clone_url if item.provider == GITEA else self.workspace.clone_url

    def no_such_harness(self, name: str) -> str:
        return f'no harness "{name}" in the config; known: {", ".join(sorted(self.harnesses))}'


class _Loader(yaml.SafeLoader):
    """Leaves scalars as they were typed, for the model to read: a user called `no` or `007` stays one."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def parse_config(document: str | bytes) -> Config:
    """Raises ConfigError with one line that names each bad key."""
    if len(document) > MAX_CONFIG_BYTES:
        raise ConfigError("the config is over the limit of 1Mi")
    try:
        data = yaml.load(document, _Loader)
        return Config.model_validate({} if data is None else data)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"not valid YAML{line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"not UTF-8 text: {str(error).splitlines()[0]}") from None
    except ValidationError as error:
        cause = error.errors()[0].get("ctx", {}).get("error")
        raise ConfigError("; ".join(map(_explain, error.errors())), cause if isinstance(cause, Tie) else None) from None


def _explain(error: Any) -> str:
    path = [str(part) for part in error["loc"] if part != "[key]"]
    match error["type"]:
        case "extra_forbidden":
            known = _keys_beside(path)
            close = difflib.get_close_matches(path[-1], known, n=1)
            problem = "unknown key; " + (f"did you mean {close[0]}?" if close else f"known: {', '.join(known)}")
        case "model_type" | "dict_type":
            problem = "write keys with values here, like `key: value`"
        case "string_pattern_mismatch" if "secrets" in path:
            problem = "write the name of a variable or a key here, like API_TEST_DB, and never the value"
        case "list_type":
            problem = "write a list here, like [one, two]"
        case _:
            problem = error["msg"].removeprefix("Value error, ")
    return f"{'.'.join(path)}: {problem}" if path else problem


def _keys_beside(path: list[str]) -> list[str]:
    model: Any = Config
    for key in path[:-1]:
        if get_origin(model) is dict:
            model = get_args(model)[1]
        else:
            model = next(field.annotation for field in model.model_fields.values() if field.alias == key)
    return sorted(field.alias for field in model.model_fields.values())
