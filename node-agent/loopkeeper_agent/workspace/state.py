"""workspace.json: how far a workspace has been prepared."""

import contextlib

from pydantic import ValidationError

from loopkeeper_agent.harness.base import Place
from loopkeeper_api.meta import Model
from loopkeeper_api.session import Cause


class WorkspaceState(Model):
    """The defaults describe a workspace that is in use and has no such file: nothing is done to it."""

    branch: str = ""  # the one that loopkeeper put it on
    follows: str = ""  # the remote's branch that it started from
    incomplete: bool = False  # its submodules and large files are yet to be fetched, which a sandbox does itself
    set_up: bool = True
    failure: Cause | None = None  # of the set-up
    failed_with: str = ""  # names the settings and the restart annotation of that try; another name earns another
    merged: str = ""  # the pull request whose merge has been dealt with
    news: str = ""  # what the agent should know about its workspace
    news_for: str = ""  # the id of the message that tells it


async def load_state(place: Place) -> WorkspaceState | None:
    with contextlib.suppress(ValidationError):
        return WorkspaceState.model_validate_json(await place.host.read(place.dir.root / "workspace.json") or b"")
    return None


async def save_state(place: Place, state: WorkspaceState) -> None:
    await place.host.write(place.dir.root / "workspace.json", state.model_dump_json(by_alias=True, indent=1), sync=True)
