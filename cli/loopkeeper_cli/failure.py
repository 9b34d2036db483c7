"""The one way in which a command gives up."""


class Failure(Exception):
    """Shown as one line that names the thing, the cause and the way out."""

    def __init__(self, message: str, code: int = 1) -> None:
        super().__init__(message)
        self.code = code
