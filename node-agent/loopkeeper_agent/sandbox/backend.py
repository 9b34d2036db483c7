"""What a back end does: start a sandbox's first process, and end all that is in there.

Everything else goes through that process's socket, and is the same for every back end; see `program`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.sandbox.program import CONTROL, frames
from loopkeeper_api.sandbox_config import Sandbox
from loopkeeper_api.session import Session


@dataclass(frozen=True)
class Blueprint:
    """Of the data directory, a sandbox writes `place.dir.writable` and reads `place.dir.sandbox`, at the same paths."""

    session: Session | None  # None when the work of a deleted session is being saved
    settings: Sandbox
    arguments: list[str]  # of the Python that must be process 1. It needs a /tmp that it can write.
    caches: Path | None = None  # it writes this too, at `place.dir.caches`
    # The harness's, and its variables from the config: for a back end that has no image.
    command: list[str] = field(default_factory=list)
    env: Mapping[str, str] = field(default_factory=dict)


class Backend(Protocol):
    """One object serves the whole node. `place.dir.root.name` is the work item's name there."""

    async def check(self) -> None:
        """Raises CannotStart if no sandbox can be made here at all. Nothing of the session has been changed yet."""

    async def ordered(self) -> list[str]:
        """The items that the operator should keep a pod for."""

    async def create(self, place: Place, blueprint: Blueprint) -> None:
        """Returns once the first process runs. One that runs is left alone, and one that has ended is replaced.

        Raises NotYet while it is on its way, and CannotStart for what is in its way. Both show in the status, and
        it is called again within three seconds, or when the item is woken. The directories exist.
        """

    async def remove(self, place: Place) -> None:
        """End every process in it, if there is one, without its help."""


async def is_listening(place: Place) -> bool:
    return bool(await place.host.ask_sandbox(place.dir.exchange / CONTROL, frames.request("ping"), 5))
