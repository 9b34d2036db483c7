"""The `github` section of the config."""

import re
from functools import partial
from typing import Annotated, ClassVar

from pydantic import AfterValidator

from loopkeeper_api.forge_config import MAX_LABEL as MAX_LABEL
from loopkeeper_api.forge_config import MAX_TEMPLATE as MAX_TEMPLATE
from loopkeeper_api.forge_config import PLACEHOLDER as PLACEHOLDER
from loopkeeper_api.forge_config import PLACEHOLDERS as PLACEHOLDERS
from loopkeeper_api.forge_config import ForgeConfig, api_address
from loopkeeper_api.forge_config import Label as Label
from loopkeeper_api.forge_config import Login as Login
from loopkeeper_api.forge_config import Template as Template
from loopkeeper_api.forge_config import Templates as Templates
from loopkeeper_api.workitem import GITHUB, GITHUB_HOST

_api_url = partial(api_address, token="LOOPKEEPER_GITHUB_TOKEN", example="https://ghe.example.com/api/v3")


def _host(text: str) -> str:
    if not (found := re.fullmatch(r"(?:https?://)?([a-z0-9][a-z0-9.-]*(?::[0-9]+)?)/?", text.strip().lower())):
        raise ValueError(f"{text!r} is not a host; write one like github.com or ghe.example.com")
    return GITHUB_HOST if found[1] == f"www.{GITHUB_HOST}" else found[1]


class GitHubConfig(ForgeConfig):
    provider: ClassVar[str] = GITHUB

    host: Annotated[str, AfterValidator(_host)] = GITHUB_HOST
    """github.com, or the host of a GitHub Enterprise installation."""
    api_url: Annotated[str, AfterValidator(_api_url)] | None = None
    """The address of the REST API. It follows host unless set."""

    @property
    def netloc(self) -> str:
        return self.host

    @property
    def api(self) -> str:
        if self.api_url:
            return self.api_url
        if self.host == GITHUB_HOST or self.host.endswith(".ghe.com"):
            return f"https://api.{self.host}"
        return f"https://{self.host}/api/v3"
