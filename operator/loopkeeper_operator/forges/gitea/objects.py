"""The parts of the objects that only Gitea has."""

from pydantic import AwareDatetime, BaseModel

from loopkeeper_operator.forges import objects
from loopkeeper_operator.forges.objects import Label, User


class TimelineEntry(objects.Comment):
    """Gitea keeps all that happens to an item as comments, with one series of ids."""

    type: str
    label: Label | None = None  # with a body of "1" it was added
    assignee: User | None = None
    removed_assignee: bool = False
    old_title: str = ""
    new_title: str = ""
    review_id: int = 0


class Review(objects.Review):
    """Its submitted_at is when its draft was begun. Only the timeline has when it was published."""

    submitted_at: AwareDatetime
    comments_count: int = 0

    @property
    def is_published(self) -> bool:
        return self.state not in ("PENDING", "REQUEST_REVIEW")


class DiffComment(objects.Comment):
    position: int = 0  # its line in the new file
    original_position: int = 0  # or else in the old one
    commit_id: str = ""
    resolver: User | None = None

    @property
    def spot(self) -> tuple[str, int, int]:
        """The comments at one spot are a thread."""
        return self.path, self.position, self.original_position


class NumberedLabel(BaseModel):
    id: int
    name: str


class Team(BaseModel):
    id: int
    name: str
    permission: str = ""
    units_map: dict[str, str] | None = None


class Permission(BaseModel):
    permission: str
