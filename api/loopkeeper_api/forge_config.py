"""What the `github` and `gitea` sections of the config have in common."""

import re
from abc import abstractmethod
from typing import Annotated, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from loopkeeper_api.quantities import Interval, written
from loopkeeper_api.section import Section
from loopkeeper_api.workitem import FORGE_NAMES, WorkItem, parse

PLACEHOLDER = re.compile(r"\{(\w+)\}")
MAX_TEMPLATE = 10_000
MAX_LABEL = 50

_EVERYWHERE = ("item", "url", "body", "marker")
PLACEHOLDERS = {
    "start": (*_EVERYWHERE, "author", "kind", "title"),
    "comment": (*_EVERYWHERE, "author"),
    "review": (*_EVERYWHERE, "author", "state"),
    "review_comment": (*_EVERYWHERE, "author", "path", "line"),
    "check_failed": (*_EVERYWHERE, "check", "commit", "conclusion"),
}


def api_address(text: str, *, token: str, example: str) -> str:
    url = urlsplit(text := text.strip().rstrip("/"))
    if url.username or url.password:
        raise ValueError(f"must hold no credentials; set {token} instead")
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or re.search(r"[\s?#]", text):
        raise ValueError(f"{text!r} is not an API address; write one like {example}")
    return text


def _repository(text: str) -> str:
    found = re.fullmatch(r"([\w.-]{1,100})/(\*|[\w.-]{1,100}?)(?:\.git)?/?", text.strip(), re.ASCII)
    if not found or {".", ".."} & set(found.groups()):
        raise ValueError(f"{text!r} is not a repository; write OWNER/REPO, or OWNER/* for all of one owner's")
    return "/".join(found.groups())


def _login(text: str) -> str:
    if not (found := re.fullmatch(r"@?(\w[\w.-]{0,99}(?:\[bot\])?)", text.strip(), re.ASCII)):
        raise ValueError(f"{text!r} is not a login; name each account by itself, like [octocat, hubot]")
    return found[1]


def _person(login: str) -> str:
    if login.endswith("[bot]"):
        raise ValueError(f"{login} is a bot, and cannot steer; put it in agentUsers or reviewBots")
    return login


def _team(text: str) -> str:
    found = re.fullmatch(r"(?:https?://[^/]+/orgs/|@)?(\w[\w.-]*)/(?:teams/)?(\w[\w.-]*)/?", text.strip(), re.ASCII)
    if not found:
        raise ValueError(f"{text!r} is not a team; write ORG/TEAM as in the team's address, like octo/core-devs")
    return "/".join(found.groups())


def _login_or_none(text: str) -> str:
    return _login(text) if text.strip() else ""


def any_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _plain_spaces(text: str) -> str:
    """A name that is copied from a web page can have no-break spaces."""
    return " ".join(text.split())


def _label(text: str) -> str:
    if len(text := _plain_spaces(text)) > MAX_LABEL:
        raise ValueError(f"a label has at most {MAX_LABEL} characters")
    return text


Login = Annotated[str, AfterValidator(_login)]
Label = Annotated[str, AfterValidator(_label)]
Template = Annotated[str, Field(max_length=MAX_TEMPLATE)]


class Templates(Section):
    start: Template | None = None
    """The first message. Placeholders: {item}, {kind}, {url}, {author}, {title}, {body}, {marker}."""
    comment: Template | None = None
    """A comment. Placeholders: {item}, {url}, {author}, {body}, {marker}."""
    review: Template | None = None
    """A review. Placeholders: {item}, {url}, {author}, {state}, {body}, {marker}."""
    review_comment: Template | None = None
    """A comment on a diff. Placeholders: {item}, {url}, {author}, {path}, {line}, {body}, {marker}."""
    check_failed: Template | None = None
    """A failed check. Placeholders: {item}, {url}, {check}, {commit}, {conclusion}, {body}, {marker}."""

    @field_validator("*")
    @classmethod
    def _known_placeholders(cls, template: str | None, info: ValidationInfo) -> str | None:
        if template is None:
            return None
        known, used = PLACEHOLDERS[str(info.field_name)], PLACEHOLDER.findall(template)
        if not template.strip():
            raise ValueError("is empty; remove the key to get the built-in template")
        if unknown := set(used) - set(known):
            raise ValueError(f"unknown placeholder {{{min(unknown)}}}; known: {', '.join(f'{{{k}}}' for k in known)}")
        if used.count("body") > 1:
            raise ValueError("{body} may appear only once, or a long comment would not fit in a message")
        return template


class ForgeConfig(Section):
    provider: ClassVar[str]  # also the section's key
    tools: ClassVar[str] = ""  # what an agent cannot be expected to know about working there

    repositories: list[Annotated[str, AfterValidator(_repository)]] = []
    """OWNER/REPO or OWNER/*. Events from any other repository are ignored."""
    authorized_users: list[Annotated[Login, AfterValidator(_person)]] = []
    """The logins whose labels, comments and reviews are heard."""
    authorized_teams: list[Annotated[str, AfterValidator(_team)]] = []
    """ORG/TEAM. Their members are heard as authorizedUsers are."""
    authorized_role: Annotated[Literal["write", "maintain", "admin"] | None, BeforeValidator(any_case)] = None
    """Whoever has this role on a repository, or a higher one, is heard there as authorizedUsers are."""
    review_bots: list[Login] = []
    """Bots whose reviews are heard. They can start, steer and answer nothing."""
    agent_users: list[Login] = []
    """The accounts that agents open pull requests as, if not the operator's own. They are not heard."""
    trigger_label: Label = "loopkeeper"
    """The label that starts a session. If it is empty, only `/loop start` does."""
    trigger_assignee: Annotated[str, AfterValidator(_login_or_none)] = ""
    """An account. Assigning an item to it starts a session."""
    hear: Annotated[Literal["all", "mentions"], BeforeValidator(any_case)] = "all"
    """With mentions, a comment that does not mention the agent starts no turn, and goes along with the next message."""
    poll_interval: Interval = written("60s")
    """How often the repositories are polled. With never, only webhooks count."""
    max_messages_per_hour: int = Field(120, ge=1)
    """How many messages from the forge a session gets in an hour. The rest wait."""
    max_writes_per_minute: int = Field(80, ge=10)
    """How many comments, edits, labels and reactions the forge takes in a minute. The rest wait, questions in front."""
    max_writes_per_hour: int = Field(500, ge=10)
    """The same for an hour."""
    needs_input_label: Label = ""
    """A label that is put on the item while its agent waits for a person."""
    templates: Templates = Templates()
    """Replacements for the built-in message templates."""

    @model_validator(mode="after")
    def _labels_differ(self) -> Self:
        if self.is_trigger(self.needs_input_label):
            raise ValueError("needsInputLabel is the same as triggerLabel; choose another, like needs-input")
        return self

    @property
    def title(self) -> str:
        return FORGE_NAMES[self.provider]

    @property
    @abstractmethod
    def netloc(self) -> str:
        """The host, as refs have it."""

    @property
    @abstractmethod
    def api(self) -> str: ...

    def has(self, item: WorkItem) -> bool:
        """Whether the item is on this server. Its token goes to no other."""
        return bool(self.netloc) and item.server == (self.provider, self.netloc)

    def item(self, repository: str, number: int = 1) -> WorkItem:
        """A repository stands for its item number 1. Raises ValueError if it is not the name of one."""
        if repository.count("/") != 1:
            raise ValueError(f"{repository[:200]!r} is not OWNER/REPO")
        return parse(f"{self.provider}:{self.netloc}/{repository}#{number}")

    def covers(self, owner: str, repo: str) -> bool:
        wanted = (f"{owner}/{repo}".lower(), f"{owner}/*".lower())
        return any(listed.lower() in wanted for listed in self.repositories)

    def lists(self, item: WorkItem) -> bool:
        return self.has(item) and self.covers(item.owner, item.repo)

    def is_trigger(self, label: str | None) -> bool:
        plain = bool(self.trigger_label) and _plain_spaces(label or "").casefold() == self.trigger_label.casefold()
        return plain or self.label_choice(label or "") is not None

    def label_choice(self, label: str) -> str | None:
        """The NAME in a label like `loopkeeper:NAME`, which starts a session with that profile or harness."""
        label = _plain_spaces(label)
        before, _, name = label.rpartition(":")
        if not self.trigger_label or label.casefold() == (self.needs_input_label or "").casefold():
            return None
        return (name.strip() or None) if before.strip().casefold() == self.trigger_label.casefold() else None

    def is_assignee(self, login: str) -> bool:
        return bool(login) and login.lower() == self.trigger_assignee.lower()

    def authorizes(self, login: str) -> bool:
        return any(listed.lower() == login.lower() for listed in self.authorized_users)
