"""How a call to GitHub fails. The class says whether to try again."""


class GitHubError(Exception):
    """Status 0 is a request that got no answer, and may or may not have happened."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Unavailable(GitHubError):
    """A passing fault."""


class RateLimited(Unavailable):
    def __init__(self, status: int, retry_after: float) -> None:
        super().__init__(status, "GitHub's rate limit is used up")
        self.retry_after = retry_after


class BadCredentials(GitHubError):
    """It takes another token or key."""


class Refused(GitHubError):
    """The same request would get the same answer."""
