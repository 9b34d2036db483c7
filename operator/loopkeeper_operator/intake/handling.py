"""What a receiver asks the operator to do with a message before it is released, and what the operator has done."""

from functools import lru_cache

from pydantic import ValidationError

from loopkeeper_api.labels import GROUP
from loopkeeper_api.meta import Model, Resource

HANDLING = f"{GROUP}/handling"  # on a message: a Handling as JSON
# On a message, and on a session for its prompt: the keys of what the operator has put into its text, with spaces.
COVERS = f"{GROUP}/covers"
CARRIES = f"{GROUP}/carries"  # on a message: the keys of the held messages that go along with it, likewise


class Handling(Model):
    key: str  # names the comment, review or check among the session's
    review: int | None = None  # look up this review
    commit: str | None = None  # look up this commit's failed checks
    run: int | None = None  # by which the forge finds the annotations and the log of this check
    words: str | None = None  # a hash of what its author wrote
    edits: str | None = None  # the key of what it gives the new words of
    aside: bool = False  # it starts no turn, and goes along with the next message that does
    after_close: bool = False  # it waits for the session to be continued
    review_bot: bool = False
    news: bool = False  # nobody wrote it

    @staticmethod
    def of(message: Resource) -> "Handling":
        """A message that has none, like one from kubectl, goes as it is."""
        return _parse(message.metadata.annotations.get(HANDLING, "")) or Handling(key=message.name)

    @property
    def look_up(self) -> int | str | None:
        """Messages that have the same one become one message."""
        return None if self.aside else self.review or self.commit

    def annotation(self) -> dict[str, str]:
        return {HANDLING: self.model_dump_json(by_alias=True, exclude_defaults=True)}


@lru_cache(maxsize=8192)
def _parse(text: str) -> Handling | None:
    try:
        return Handling.model_validate_json(text)
    except ValidationError:
        return None


def covered_by(resource: Resource) -> list[str]:
    return resource.metadata.annotations.get(COVERS, "").split()


def carried_by(resource: Resource) -> list[str]:
    return resource.metadata.annotations.get(CARRIES, "").split()
