"""Moving a workspace to the new default branch once its pull request is merged.

No commit is changed and no branch is deleted. Uncommitted work travels in a stash, which stays unless it applies.
"""

from dataclasses import dataclass
from pathlib import Path

from loopkeeper_agent.workspace.branches import Refs, free_branch
from loopkeeper_agent.workspace.checkout import complete, list_refs
from loopkeeper_agent.workspace.git import Git
from loopkeeper_agent.workspace.mirror import Mirror

_UNDER_WAY = """
cd .git
ls -d MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD BISECT_LOG rebase-merge rebase-apply 2>/dev/null || true
"""
_NO_HOOKS = ("-c", "core.hooksPath=/dev/null")


@dataclass(frozen=True)
class Moved:
    branch: str | None  # None if the workspace was left as it was
    news: str  # for the agent and the history; empty if there is nothing to tell


class Mover:
    def __init__(self, git: Git, mirror: Mirror, workspace: Path) -> None:
        self._git, self._mirror, self._workspace = git, mirror, workspace

    async def move(self, number: int, own_branch: str, name: str) -> Moved:
        """After the merge of pull request `number`, to a new branch called `name` or like it."""
        git, workspace, merged = self._git, self._workspace, f"refs/remotes/merged/{number}/head"
        stash = f"uncommitted when #{number} was merged"
        in_stash = f'All the work that was not committed is in the stash "{stash}".'
        await self._fetch(number, merged)
        default, base = self._mirror.default, f"refs/remotes/origin/{self._mirror.default}"
        stays = f"Pull request #{number} is merged. For more work, start a new branch from origin/{default}."
        old = (await git(workspace, "branch", "--show-current")).strip()
        head = (await git(workspace, "for-each-ref", "--format=%(objectname)", merged)).strip()
        if not (default and old and head) or await git.shell(workspace, _UNDER_WAY):
            return Moved(None, stays)
        tips = await git(
            workspace,
            "for-each-ref",
            "--format=%(objectname)",
            *(f"refs/{kind}/{old}" for kind in ("heads", "remotes/origin")),
        )
        if not tips or (old != own_branch and head not in tips.split()):
            # The agent has moved on by itself, or an earlier try was cut short after it had switched.
            return Moved(None, in_stash if stash in await git(workspace, "stash", "list") else "")
        # The gateway will let it push this one, so a sandbox must not be able to hide that a name is taken.
        own, remote = await list_refs(git, workspace, default), await self._mirror.read(self._remote_refs)
        new = free_branch(name, Refs({*own.branches, *remote.branches}, {*own.tags, *remote.tags}, default))
        later = await git(
            workspace, "rev-list", "--reverse", "--topo-order", "--no-merges", "HEAD", "--not", head, base
        )
        await git(workspace, "stash", "push", "--quiet", "--include-untracked", "--message", stash)
        stashed = stash in await git(workspace, "stash", "list", "--max-count=1")
        news = [f"Pull request #{number} is merged, so the workspace is on a new branch {new}, from origin/{default}."]
        switched = await git.succeeds(workspace, *_NO_HOOKS, "switch", "--no-track", "--create", new, base)
        if not switched:
            news = [stays]
        elif later:
            news.append(await self._carry(later.split(), old))
        if stashed and not await git.succeeds(workspace, "stash", "pop", "--quiet"):
            news.append(f"Some files did not apply cleanly; see `git status`. {in_stash}")
        # An update would move a submodule off the commits that the agent has made in it.
        if not await git(workspace, "submodule", "--quiet", "foreach", "git log -1 --oneline HEAD --not --remotes"):
            news += [f"In it, {gap}." for gap in await complete(git, workspace)]
        return Moved(new if switched else None, " ".join(news))

    async def _fetch(self, number: int, merged: str) -> None:
        async def fetch() -> None:
            # A deleted branch `a` may be in the way of a new `a/b`, so stale ones are pruned; `merged` keeps the work.
            refs = ("+refs/heads/*:refs/remotes/origin/*", f"+refs/pull/{number}/head*:{merged}*")
            options = ("--quiet", "--no-recurse-submodules", "--prune")
            await self._git(self._workspace, "fetch", *options, "--", self._mirror.source, *refs)

        await self._mirror.use(fetch, pull=number)

    async def _remote_refs(self) -> Refs:
        return await list_refs(self._mirror.git, self._mirror.path, self._mirror.default)

    async def _carry(self, commits: list[str], old: str) -> str:
        pick = ("cherry-pick", "--allow-empty", "--keep-redundant-commits", *commits)
        count = "1 commit" if len(commits) == 1 else f"{len(commits)} commits"
        if await self._git.succeeds(self._workspace, *_NO_HOOKS, *pick):
            return f"It has a copy of the {count} of {old} that the merge did not include."
        await self._git.succeeds(self._workspace, "cherry-pick", "--abort")
        return f"The branch {old} has {count} that the merge did not include, and that did not apply cleanly here."
