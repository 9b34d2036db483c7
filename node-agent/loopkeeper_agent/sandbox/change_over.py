"""Making a session's directory fit for a sandbox, and for running without one again."""

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.harness.own_branch import own_branch
from loopkeeper_agent.host.client import HostError
from loopkeeper_agent.workspace import home
from loopkeeper_agent.workspace.state import WorkspaceState, load_state, save_state

# A clone's objects are hard links into the node's mirror, so a write to one would reach every other clone.
_UNLINK = """
cd "$1"
find .git -type f -links +1 -exec sh -ec '
  for file; do cp -p "$file" "$file.own"; mv -f "$file.own" "$file"; done' - {} +
"""
# These hold the environment of an earlier run, with its keys.
_SNAPSHOTS = (".claude/shell-snapshots", ".codex/shell_snapshots")


async def into_sandbox(place: Place) -> None:
    """The last time that the home and the workspace are trusted."""
    host, directory = place.host, place.dir
    if await host.names(directory.home):
        await host.stop(place.mark)
        for name in _SNAPSHOTS:
            await host.remove(directory.home / name)
        await home.unfurnish(place)
    if await host.names(directory.workspace / ".git"):
        done = await host.run(["sh", "-ec", _UNLINK, "unlink", str(directory.workspace)], timeout=1800)
        if done.code != 0:
            raise HostError(f"the workspace could not be parted from the node's mirror: {done.err.strip()[-200:]}")
        state = await load_state(place) or WorkspaceState()
        if not state.branch and (branch := await own_branch(place)):
            await save_state(place, state.model_copy(update={"branch": branch}))
    await host.make_directories(directory.sandbox)


async def out_of_sandbox(place: Place) -> None:
    """Once it has ended."""
    await home.unfurnish(place)
    await place.host.remove(place.dir.exchange)
    await place.host.remove(place.dir.sandbox)
