"""The branch that `permissions: edits` lets an agent push."""

from loopkeeper_agent.harness.base import Place


async def own_branch(place: Place) -> str | None:
    """The one that was checked out when this was first asked. Never the repository's default branch."""
    # Outside the workspace and the home, so that checking out another branch does not make it the agent's own.
    note = place.dir.own_branch
    if noted := await place.host.read(note):
        return noted.decode(errors="replace")
    branch = await _target(place, "HEAD", "refs/heads/")
    if not branch or branch == await _target(place, "refs/remotes/origin/HEAD", "refs/remotes/origin/"):
        return None
    await place.host.write(note, branch)
    return branch


async def _target(place: Place, symbolic_ref: str, folder: str) -> str:
    text = await place.host.read(place.dir.workspace / ".git" / symbolic_ref) or b""
    return text.decode(errors="replace").strip().partition(f"ref: {folder}")[2]
