"""Saying no."""


class Refused(Exception):
    """The message is for the agent, and names the way out if there is one."""

    def __init__(self, why: str, status: int = 403) -> None:
        self.message, self.status = f"loopkeeper: {why}", status
        super().__init__(self.message)
