"""The `gitea` section of the config."""

import re
from dataclasses import replace
from typing import Annotated, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from loopkeeper_api.forge_config import ForgeConfig, any_case, api_address
from loopkeeper_api.workitem import GITEA, WorkItem

_API = "/api/v1"
_ADDRESS = re.compile(r"(?:(https?)://)?([a-z0-9][a-z0-9.-]*)(:[0-9]{1,5})?((?:/[\w~-][\w.~-]*)*)/*", re.I | re.A)
_ITEM = re.compile(r"/([\w.-]+/[\w.-]+)/(?:issues|pulls)/([1-9][0-9]{0,11})(?:[/?#]\S*)?", re.ASCII)


def _address(text: str) -> str:
    if not (text := text.strip()):
        return ""
    if "@" in text:
        raise ValueError("must hold no credentials; set LOOPKEEPER_GITEA_TOKEN instead")
    if not (found := _ADDRESS.fullmatch(text)):
        raise ValueError(f"{text!r} is not an address; write one like git.example.com or http://example.com:3000/git")
    scheme, port = (found[1] or "https").lower(), found[3] or ""
    usual = {"http": ":80", "https": ":443"}[scheme]
    return f"{scheme}://{found[2].lower()}{'' if port == usual else port}{found[4].removesuffix(_API)}"


def _api_url(text: str) -> str:
    url = api_address(text, token="LOOPKEEPER_GITEA_TOKEN", example=f"http://gitea-http.gitea:3000{_API}")
    return url.removesuffix(_API) + _API


class GiteaConfig(ForgeConfig):
    provider: ClassVar[str] = GITEA
    tools: ClassVar[str] = (
        "On Gitea, use gitea-cli in place of gh. `gitea-cli pr --title TITLE --body TEXT` opens the pull request."
    )

    host: Annotated[str, AfterValidator(_address)] = ""
    """Gitea's ROOT_URL, like git.example.com or http://example.com:3000/git. If it is empty, there is no Gitea."""
    api_url: Annotated[str, AfterValidator(_api_url)] | None = None
    """The address of the API, if loopkeeper reaches Gitea by another one. Repositories are cloned from there too."""
    authorized_role: Annotated[Literal["write", "admin"] | None, BeforeValidator(any_case)] = None
    """Whoever has this access to a repository's code, or more, is heard there as authorizedUsers are."""
    max_writes_per_minute: int = Field(600, ge=10)
    """How many comments, edits, labels and reactions are written in a minute. The rest wait, questions in front."""
    max_writes_per_hour: int = Field(20_000, ge=10)
    """The same for an hour."""

    @model_validator(mode="after")
    def _has_host(self) -> Self:
        if not self.host and (self.repositories or self.api_url):
            raise ValueError("host is not set; give Gitea's address, like host: git.example.com")
        return self

    @property
    def netloc(self) -> str:
        return urlsplit(self.host).netloc

    @property
    def api(self) -> str:
        return self.api_url or (self.host and self.host + _API)

    @property
    def clone_url(self) -> str:
        return self.api.removesuffix(_API).replace("{", "%7B").replace("}", "%7D") + "/{owner}/{repo}.git"

    def item_at(self, url: str) -> WorkItem | None:
        """The item whose page this is. Only the config can tell Gitea's addresses from an Enterprise Server's."""
        root, given = self.host.partition("://")[2], url.strip().partition("://")[2]
        found = _ITEM.fullmatch(given, len(root)) if root and given.lower().startswith(root.lower()) else None
        return self.item(found[1], int(found[2])) if found else None

    def page_of(self, item: WorkItem) -> str:
        """For a pull request, Gitea redirects."""
        return f"{self.host}/{item.owner}/{item.repo}/issues/{item.number}"

    def twin_of(self, item: WorkItem) -> WorkItem:
        """The item of the same name here."""
        return replace(item, provider=GITEA, host=self.netloc)
