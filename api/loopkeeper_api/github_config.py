"""The `github` section of the config."""

from pydantic import Field

from loopkeeper_api.quantities import Interval
from loopkeeper_api.section import Section
from loopkeeper_api.workitem import GITHUB_HOST


class GitHubConfig(Section):
    host: str = GITHUB_HOST
    """github.com, or the host of a GitHub Enterprise installation."""
    api_url: str | None = None
    """The address of the REST API. It follows host unless set."""
    repositories: list[str] = []
    """OWNER/REPO or OWNER/*. Events from any other repository are ignored."""
    authorized_users: list[str] = []
    """The logins whose labels, comments and reviews are heard."""
    trigger_label: str = "loopkeeper"
    """The label that starts a session."""
    poll_interval: Interval = Field("60s")
    """How often the repositories are polled."""
    max_messages_per_hour: int = Field(120, ge=1)
    """How many messages from GitHub a session gets in an hour. The rest wait."""
    needs_input_label: str = ""
    """A label that is put on the item while its agent waits for a person."""
    templates: dict[str, str] = {}
    """Replacements for the message templates."""
