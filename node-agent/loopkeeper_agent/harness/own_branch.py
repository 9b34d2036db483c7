"""The branch that `permissions: edits` lets an agent push."""

from loopkeeper_agent.harness.base import Place

# For a model whose commands are judged by codex/bridge/own_work.py.
EDITS_EXPLAINED = (
    "These are approved without asking the user, also when you escalate: patches inside the workspace, plain reading "
    "commands, git add, git commit, git push of the current branch, gh pr create, gh pr view, gh issue comment, "
    "and gitea-cli. Run them at the top of the workspace with literal arguments: no substitution, "
    "redirection, glob or here-document."
)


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
