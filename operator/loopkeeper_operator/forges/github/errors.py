"""The forges' errors, by the names that GitHub's client uses."""

from loopkeeper_operator.forge_errors import BadCredentials, RateLimited, Refused, Unavailable
from loopkeeper_operator.forge_errors import ForgeError as GitHubError

__all__ = ["BadCredentials", "GitHubError", "RateLimited", "Refused", "Unavailable"]
