"""A session's checkout: its own clone and branch, with submodules and large files."""

from dataclasses import dataclass
from pathlib import Path

from loopkeeper_agent.harness.base import CannotStart, Place
from loopkeeper_agent.workspace import coauthor
from loopkeeper_agent.workspace.branches import Refs, branch_name, free_branch, pushed_branch
from loopkeeper_agent.workspace.git import Git, GitFailed
from loopkeeper_agent.workspace.mirror import Mirror
from loopkeeper_api import labels
from loopkeeper_api.session import Session

# A local clone links the cache's objects, and so does not depend on the cache afterwards. A sandbox gets copies,
# since it could write through a link.
_CLONE = """
git clone --quiet --no-checkout "$1" -- "$2" "$3"
cd "$3"
git remote set-url -- origin "$4"
shift 4
GIT_LFS_SKIP_SMUDGE=1 git -c checkout.workers=0 checkout --quiet "$@"
"""
_SUBMODULES = r"test ! -f .gitmodules || git config -z --file .gitmodules --get-regexp '^submodule\..*\.path$'"
_UPDATE_SUBMODULE = """
git submodule --quiet sync --recursive -- "$1"
GIT_LFS_SKIP_SMUDGE=1 git submodule --quiet update --init --recursive -- "$1"
"""
_LARGE_FILES = """
pull='git grep --quiet --cached filter=lfs -- "*.gitattributes" || exit 0
  command -v git-lfs >/dev/null || { echo "git-lfs is not installed where the session runs" >&2; exit 1; }
  git lfs install --local >/dev/null 2>&1; git lfs pull'
sh -c "$pull"
test ! -f .gitmodules || git submodule --quiet foreach --recursive "$pull"
"""


class HeadUnknown(Exception):
    """The item is a pull request, and the operator has yet to say which branch it comes from."""


@dataclass(frozen=True)
class Start:
    """Where a new clone begins."""

    branch: str
    follows: str = ""  # a branch of the remote
    commit: str = ""  # otherwise; neither is set in an empty repository

    @property
    def arguments(self) -> list[str]:
        """For `git checkout`."""
        point = f"refs/remotes/origin/{self.follows}" if self.follows else self.commit
        return ["--track" if self.follows == self.branch else "--no-track", "-B", self.branch, *filter(None, [point])]


def title_of(session: Session) -> str:
    return session.status.title or session.metadata.annotations.get(labels.TITLE, "")


def issue_branch(session: Session, pattern: str) -> str:
    return branch_name(pattern, session.item, title_of(session))


async def list_refs(git: Git, repository: Path, default: str | None) -> Refs:
    """A clone's own branches count too."""
    names = (await git(repository, "for-each-ref", "--format=%(refname)")).split("\n")

    def under(*folders: str) -> set[str]:
        return {name.removeprefix(folder) for name in names for folder in folders if name.startswith(folder)}

    return Refs(under("refs/heads/", "refs/remotes/origin/"), under("refs/tags/"), default)


async def complete(git: Git, clone: Path) -> list[str]:
    """Fetch submodules and large files. Returns what could not be had: the rest is still of use."""
    gaps = []
    try:
        submodules = [entry.partition("\n")[2] for entry in (await git.shell(clone, _SUBMODULES)).split("\0") if entry]
    except GitFailed:  # as for a .gitmodules that lists none
        submodules = []
    steps = [(f"the submodule {path}", _UPDATE_SUBMODULE, path) for path in submodules]
    for what, script, argument in [*steps, ("the LFS files", _LARGE_FILES, "")]:
        try:
            await git.shell(clone, script, argument)
        except GitFailed as error:
            gaps.append(f"{what} could not be fetched: {error.words}")
    return gaps


class Checkout:
    def __init__(self, place: Place, git: Git, mirror: Mirror) -> None:
        self.draft = place.dir.root / "workspace.new"
        self._place, self._git, self._mirror = place, git, mirror

    async def make_draft(self, session: Session, pattern: str, *, allow_forks: bool) -> Start:
        """Raises CannotStart or HeadUnknown."""

        async def clone() -> Start:
            start = await self._choose_start(session, pattern, allow_forks)
            await self._place.host.remove(self.draft)
            paths = (self._mirror.path, self.draft, self._mirror.url)
            objects = "--no-hardlinks" if self._place.sandbox else "--hardlinks"
            await self._git.shell(self._place.dir.root, _CLONE, objects, *paths, *start.arguments)
            return start

        start = await self._mirror.use(clone, pull=session.item.number)
        if person := session.metadata.annotations.get(labels.CO_AUTHOR):
            await coauthor.credit(self._git, self.draft, person)
        return start

    async def _choose_start(self, session: Session, pattern: str, allow_forks: bool) -> Start:
        git, cache, number = self._git, self._mirror.path, session.item.number
        refs = await list_refs(git, cache, self._mirror.default)
        if not (head := (await git(cache, "for-each-ref", "--format=%(objectname)", f"refs/pull/{number}")).strip()):
            name = issue_branch(session, pattern)
            if pushed := pushed_branch(name, refs):
                return Start(pushed, follows=pushed)
            return Start(free_branch(name, refs), follows=refs.default or "")
        # Only someone who can push has put a commit on a branch. Any other head comes from a fork.
        holding = await git(cache, "for-each-ref", "--format=%(refname:lstrip=2)", "--contains", head, "refs/heads")
        if not holding and not allow_forks:
            why = "the pull request's head is on no branch of the repository, as with a fork"
            raise CannotStart(
                "ForkRefused", f"{why}, and a checkout can carry hooks; set workspace.allowForks to run it"
            )
        # Two branches can be at one commit, so only the forge knows which is the pull request's.
        named = session.metadata.annotations.get(labels.BRANCH)
        if holding and named is None:
            raise HeadUnknown
        if named and named != refs.default and named in holding.split("\n"):
            return Start(named, follows=named)
        name = f"loopkeeper/pull-{number}"
        if pushed := pushed_branch(name, refs):
            return Start(pushed, follows=pushed)
        return Start(free_branch(name, refs), commit=head)
