"""The `profiles` section of the config, and the patterns that say which repositories a profile serves."""

import itertools
import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from loopkeeper_api.quantities import Interval, written
from loopkeeper_api.sandbox_config import Sandbox
from loopkeeper_api.section import Dollars, HarnessName, ModelName, Permissions, Section, VariableName
from loopkeeper_api.session import MAX_PRIORITY
from loopkeeper_api.workitem import GITHUB, WorkItem

BRANCH_PLACEHOLDERS = ("{number}", "{title}", "{owner}", "{repo}")
_PATTERN_PART = r"[\w.-]{0,100}\*[\w.-]{0,100}|[\w.-]{1,100}"
_OWN_IN_HOME = (".claude", ".claude.json", ".codex", ".gitconfig", ".loopkeeper")


def _repository_pattern(text: str) -> str:
    plain = text.strip().rstrip("/").removesuffix(".git")
    if not re.fullmatch(f"(?:(?i:github|gitea):)?(?:{_PATTERN_PART})/(?:{_PATTERN_PART})", plain, re.ASCII):
        raise ValueError(f"{text!r} is not a repository; write OWNER/REPO, with at most one * in each, like octo/lib-*")
    return plain


def _cache(text: str) -> str:
    path = PurePosixPath(text.strip().removeprefix("~/").removeprefix("$HOME/"))
    if path.is_absolute() or not path.parts or ".." in path.parts or re.search(r"^~|[\x00-\x1f\\$*]", str(path)):
        raise ValueError(f"{text!r} is not a directory under HOME; write one like .cache/uv")
    if path.parts[0] in _OWN_IN_HOME:
        raise ValueError(f"{path.parts[0]} belongs to one session, and cannot be shared")
    return str(path)


def _identity(text: str) -> str:
    if not (text := text.strip()) or re.search(r"[<>\x00-\x1f]", text):
        raise ValueError("must be one line, with no < or >")
    return text


class GitSettings(Section):
    name: Annotated[str, Field(max_length=200), AfterValidator(_identity)] = "loopkeeper"
    """The name on the agent's commits."""
    email: Annotated[str, Field(max_length=200), AfterValidator(_identity)] = "agent@loopkeeper.invalid"
    """The address on the agent's commits."""
    branch: str = Field("loopkeeper/issue-{number}", max_length=100)
    """An issue's branch. Placeholders: {number}, which it must have, {title}, {owner} and {repo}."""

    @field_validator("branch")
    @classmethod
    def _known_placeholders(cls, pattern: str) -> str:
        if unknown := set(re.findall(r"\{[^{}]*\}|[{}]", pattern)) - set(BRANCH_PLACEHOLDERS):
            raise ValueError(f"unknown placeholder {min(unknown)}; known: {', '.join(BRANCH_PLACEHOLDERS)}")
        if "{number}" not in pattern:
            raise ValueError("needs {number}, or two issues would share a branch")
        return pattern.strip()


class Profile(Section):
    repositories: list[Annotated[str, AfterValidator(_repository_pattern)]] = Field(max_length=200)
    """The repositories that it serves, like octo/api, octo/lib-* or gitea:octo/api. The most specific match wins."""
    harness: HarnessName | None = None
    """The harness of a session that names none; by default defaultHarness."""
    model: ModelName | None = None
    """The model of a session that names none. It does not apply to a session that asks for another harness."""
    permissions: Permissions | None = None
    """Replaces the harness's permissions."""
    instructions: str = Field("", max_length=20_000)
    """Added to the harness's instructions."""
    setup: str | None = Field(None, max_length=20_000)
    """Shell commands that prepare a new workspace; by default .loopkeeper/setup as it is on the default branch."""
    setup_timeout: Interval = written("20m")
    """How long the set-up may take."""
    env: dict[VariableName, str] = {}
    """Environment variables for the set-up and the harness."""
    secrets: dict[VariableName, VariableName] = {}
    """VARIABLE: the key of the harness credentials that fills it. Only the profiles that name a key get it."""
    caches: list[Annotated[str, AfterValidator(_cache)]] = Field([], max_length=50)
    """Directories under HOME that a repository's sessions on one node share, like .cache/uv."""
    git: GitSettings = GitSettings()
    sandbox: Sandbox = Sandbox()
    """Each key that is given here replaces the one in the config's sandbox."""
    read_repositories: list[Annotated[str, AfterValidator(_repository_pattern)]] = Field([], max_length=200)
    """What its sandboxes may read with the token besides their own repository, like octo/lib-*."""
    budget: Dollars | None = None
    """The most that one of its sessions may spend, in US dollars; by default budget.perSession."""
    max_sessions: int | None = Field(None, ge=0)
    """How many of its harnesses run at once, on all nodes together."""
    priority: int = Field(0, ge=-MAX_PRIORITY, le=MAX_PRIORITY)
    """Of the sessions that wait for a slot, those with a higher priority start first."""

    @model_validator(mode="after")
    def _says_each_thing_once(self) -> Self:
        if both := self.env.keys() & self.secrets.keys():
            raise ValueError(f"{min(both)} is in both env and secrets; remove one")
        for outer, inner in itertools.permutations(self.caches, 2):
            if PurePosixPath(inner).is_relative_to(outer):
                raise ValueError(f"the cache {outer} already holds {inner}; remove one")
        return self

    def match(self, item: WorkItem) -> str | None:
        """Its most specific pattern for the item's repository, if it serves that."""
        fitting = (pattern for pattern in self.repositories if _fits(pattern, item))
        return max(fitting, key=specificity, default=None)

    def readable_on(self, provider: str) -> list[str]:
        """A pattern that names no forge is for the session's own."""
        patterns = (pattern.lower().removeprefix(f"{provider}:") for pattern in self.read_repositories)
        return [pattern for pattern in patterns if ":" not in pattern]


def specificity(pattern: str) -> tuple[bool, int]:
    """A full name beats any *, and after that more fixed characters beat fewer."""
    return "*" not in pattern, len(_split(pattern)[1].replace("*", ""))


class Tie(ValueError):
    """Two profiles fit some repository equally well."""

    def __init__(self, message: str, *patterns: str) -> None:
        super().__init__(f"profiles: {message}")
        self._patterns = patterns

    def concerns(self, item: WorkItem) -> bool:
        return all(_fits(pattern, item) for pattern in self._patterns)


def find_tie(profiles: Mapping[str, Profile]) -> Tie | None:
    named: dict[tuple[str, str], str] = {}
    starred: dict[tuple[bool, int], list[tuple[str, str]]] = {}
    for name, profile in profiles.items():
        for pattern in profile.repositories:
            if "*" in pattern:
                starred.setdefault(specificity(pattern), []).append((name, pattern))
            elif (first := named.setdefault(_split(pattern), name)) != name:
                return Tie(f"{first} and {name} both list {pattern}; remove it from one", pattern)
    for equals in starred.values():
        for (first, one), (second, other) in itertools.combinations(equals, 2):
            if first != second and (example := _in_both(one, other)):
                both = f"{one} of {first} and {other} of {second}"
                return Tie(f"{both} fit {example} equally well; make one more specific", one, other)
    return None


def _split(pattern: str) -> tuple[str, str]:
    """The forge and the rest, in lower case."""
    forge, _, name = pattern.lower().rpartition(":")
    return forge or GITHUB, name


def _fits(pattern: str, item: WorkItem) -> bool:
    return bool(_in_both(pattern, f"{item.provider}:{item.owner}/{item.repo}"))


def _in_both(one: str, other: str) -> str | None:
    """A repository that fits both patterns, if there is one."""
    forges, names = zip(_split(one), _split(other), strict=True)
    parts = [_part_in_both(*pair) for pair in zip(*(name.split("/") for name in names), strict=True)]
    return "/".join(parts) if all(parts) and forges[0] == forges[1] else None


def _part_in_both(one: str, other: str) -> str:
    halves = [part.split("*") for part in (one, other)]
    plain = next((half[0] for half in halves if len(half) == 1), None)
    name = plain or max((half[0] for half in halves), key=len) + "x" + max((half[1] for half in halves), key=len)
    return name if all(re.fullmatch(".*".join(map(re.escape, half)), name) for half in halves) else ""
