"""How a call to a forge fails. The class says whether to try again."""


class ForgeError(Exception):
    """Status 0 is a request that got no answer, and may or may not have happened."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Unavailable(ForgeError):
    """A passing fault."""


class RateLimited(Unavailable):
    def __init__(self, status: int, retry_after: float, forge: str = "GitHub") -> None:
        super().__init__(status, f"{forge}'s rate limit is used up")
        self.retry_after = retry_after


class BadCredentials(ForgeError):
    """It takes another token or key."""


class Refused(ForgeError):
    """The same request would get the same answer."""
