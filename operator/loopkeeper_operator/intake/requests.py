"""What the operator is asked to do about a comment, and where its answer goes.

A receiver holds no token, and cannot know what the operator is posting at this moment. So it stores such a comment as
a SessionMessage with the label HELD, which keeps it from the harness. The name of that message is the comment's, so
every receiver and the poller store the same one.
"""

from datetime import UTC

from pydantic import AwareDatetime, Field, ValidationError

from loopkeeper_api import workitem
from loopkeeper_api.labels import GROUP
from loopkeeper_api.message import Message
from loopkeeper_api.meta import Json, Model, Resource
from loopkeeper_api.workitem import WorkItem

HELD = f"{GROUP}/held"  # label on a message: it is for the operator, and gets no number and no node
REQUEST = f"{GROUP}/request"  # on such a message: a Request as JSON
ORIGIN = f"{GROUP}/origin"  # on a message, and on a session for its prompt: an Origin as JSON

MAX_ARGUMENT = 16_000


class Origin(Model):
    """Where on the forge something came from."""

    item: str = Field(pattern=f"^{workitem.REPO_PATTERN}$", max_length=workitem.MAX_REF_LENGTH)
    at: AwareDatetime  # on the forge's clock
    author: str | None = Field(None, pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$")  # whom to mention; never a bot
    comment: int | None = None  # its id, which orders the comments of one second
    thread: int | None = None  # the id of the first comment of the review thread that it is in

    @staticmethod
    def of(resource: Resource) -> "Origin | None":
        try:
            return Origin.model_validate_json(resource.metadata.annotations.get(ORIGIN, ""))
        except ValidationError:  # absent, or edited by hand
            return None

    @property
    def place(self) -> WorkItem:
        return workitem.parse(self.item)

    def stamp(self) -> str:
        """A time for annotations like restartedAt: the same for each delivery of a comment, and for no other."""
        return f"{self.at.astimezone(UTC):%Y-%m-%dT%H:%M:%S}.{(self.comment or 0) % 10**6:06}Z"

    def annotation(self) -> dict[str, str]:
        return {ORIGIN: self.model_dump_json(by_alias=True, exclude_none=True)}


class Request(Model):
    command: str | None = None  # the word after /loop
    argument: str = ""  # what follows that word; without a command, the words of a plain comment
    notice: str | None = None  # there is nothing to decide: its author is told this
    deliver: bool = False  # spec.text is for the agent, unless the comment turns out to be an answer

    @staticmethod
    def of(message: Message) -> "Request | None":
        try:
            return Request.model_validate_json(message.metadata.annotations.get(REQUEST, ""))
        except ValidationError:
            return None


def is_held(message: Message) -> bool:
    return HELD in message.metadata.labels


def held(message: Json, request: Request) -> Json:
    """The body of a message that has an Origin, as a request."""
    metadata = message["metadata"]
    return message | {
        "metadata": metadata
        | {
            "labels": metadata.get("labels", {}) | {HELD: "true"},
            "annotations": metadata["annotations"] | {REQUEST: request.model_dump_json(exclude_defaults=True)},
        }
    }


def notice(name: str, session: str, origin: Origin, text: str) -> Json:
    """The body of a message that has the operator say `text`, which is our own Markdown, once for each `name`.

    The session need not exist.
    """
    message = {
        "metadata": {"name": name, "annotations": origin.annotation()},
        "spec": {"session": session, "text": text},
    }
    return held(message, Request(notice=text))
