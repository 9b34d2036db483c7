"""Saving the work that is only in a session's directory, before that is deleted."""

import re
from datetime import UTC, datetime
from pathlib import Path

from loopkeeper_agent.harness.base import CannotStart, Inside, Place
from loopkeeper_agent.host.client import HostError
from loopkeeper_agent.workspace.output import last_lines

_TIMEOUT = 3600

# Every work tree's .git, and the HEAD of every repository: also a bare one, or that of a submodule with no files.
# An empty .git is only a marker, as in the cache of uv.
_FIND = r"""
cd "$1"
find . -path ./workspace.new -prune -o -path ./caches -prune -o \
  -name .git ! -empty -print0 -o -name HEAD -type f -exec sh -c '
  for head; do test ! -d "${head%HEAD}objects" || test ! -d "${head%HEAD}refs" || printf "%s\0" "$head"; done' - {} +
printf end
"""
# Each of these two prints nothing only if nothing would be lost.
_UNCOMMITTED = """
git --git-dir=.git -c core.fsmonitor=false status --porcelain --untracked-files=all --ignore-submodules=none
git --git-dir=.git ls-files -v | grep -m1 '^[a-zS]' || true  # status does not look at these
for stash in MERGE_AUTOSTASH rebase-merge/autostash rebase-apply/autostash; do
  test ! -e "$(git --git-dir=.git rev-parse --git-path $stash)" || echo $stash
done
"""
_UNPUSHED = "git --git-dir=. --work-tree=. rev-list --max-count=1 --all --reflog --not --remotes"
_WORK_TREES = """
for pointer in worktrees/*/gitdir; do
  test ! -f "$pointer" || (cd "${pointer%/*}" && cd "$(dirname "$(cat gitdir)")" && printf '%s\\0' "$PWD") || true
done 2>/dev/null
"""
# An archive gets its name only when it is whole. Its time is that of its start, so a later change shows as newer.
_PACK = """
archive=$1; cd "$2"; shift 2
if [ -f "$archive" ] && [ -z "$(find "$@" -cnewer "$archive" -print -quit)" ]; then exit; fi
mkdir -p "${archive%/*}"
trap 'rm -f "$archive.part" "$archive.time"' EXIT
touch "$archive.time"
tar --create --gzip --file "$archive.part" --absolute-names --transform 's,^/,elsewhere/,S' -- "$@"
touch -r "$archive.time" "$archive.part"
sync "$archive.part"
mv -T "$archive.part" "$archive"
sync "${archive%/*}"
"""


class SaveFailed(HostError):
    def __init__(self, place: Place, output: str) -> None:
        causes = re.sub(r"(?m)^tar.*(not recoverable|Child returned|Exiting with failure).*$", "", output)
        said = " ".join(last_lines(causes, count=3, length=400).splitlines())
        super().__init__(f"{place.dir.root} stays, because the work in it could not be saved: {said}")


async def save_work(place: Place, closed_at: float) -> Path | None:
    """The archive, or None if nothing would be lost. Saving again after the same closing brings it up to date."""
    if not (paths := await (_unsaved_in_sandbox(place, place.sandbox) if place.sandbox else _unsaved(place))):
        return None
    root, closed = place.dir.root, datetime.fromtimestamp(closed_at, UTC)
    archive = place.host.data_dir / "saved" / f"{root.name}-{closed:%Y%m%dT%H%M%SZ}.tar.gz"
    outermost = sorted(path for path in paths if paths.isdisjoint(path.parents))
    names = [_name(path, root) for path in outermost]
    done = await place.host.run(["sh", "-ec", _PACK, "save", str(archive), str(root), *names], timeout=_TIMEOUT)
    if done.code != 0:
        raise SaveFailed(place, done.err)
    return archive


def _name(path: Path, root: Path) -> str:
    """One that starts with a dash would be an option to `find`."""
    if not path.is_relative_to(root):
        return str(path)
    return f"./{name}" if (name := str(path.relative_to(root))).startswith(("-", "!", "(")) else name


async def _unsaved_in_sandbox(place: Place, sandbox: Inside) -> set[Path]:
    """Its git answers, and may name any path. So only directories that it cannot swap for a link are packed."""
    try:
        async with sandbox.for_saving():
            named = await _unsaved(place)
    except CannotStart as error:
        raise SaveFailed(place, error.cause.message) from None
    own = (place.dir.workspace, place.dir.home)
    return {top for top in own if any(path.is_relative_to(top) for path in named)}


async def _unsaved(place: Place) -> set[Path]:
    """The directories to pack. If any repository has work, all are packed, since they may depend on each other."""
    root, workspace = place.dir.root, place.dir.workspace
    if not await place.host.names(root):
        return set()
    found = await place.helper(["sh", "-ec", _FIND, "find", str(root)], timeout=_TIMEOUT)
    *entries, last = found.out.split("\0")
    if found.code != 0 or last != "end":
        raise SaveFailed(place, found.err or "it holds too many repositories")
    trees = {(root / entry).parent for entry in entries if entry.endswith("/.git")}
    repositories = {(root / entry).parent for entry in entries if entry.endswith("/HEAD")}
    for repository in repositories:
        trees.update(Path(tree) for tree in ((await _ask(place, repository, _WORK_TREES)) or "").split("\0") if tree)
    in_use = {workspace} if await place.host.names(workspace) else set()
    everything = in_use | trees | repositories
    if in_use - trees:
        return everything
    for directories, question in ((trees, _UNCOMMITTED), (repositories, _UNPUSHED)):
        for directory in directories:
            if await _ask(place, directory, question) != "":
                return everything
    return set()


async def _ask(place: Place, directory: Path, script: str) -> str | None:
    """None if git cannot tell."""
    prologue = 'cd "$1"; export HOME="$2" GIT_OPTIONAL_LOCKS=0\n'
    argv = ["sh", "-ec", prologue + script, "ask", str(directory), str(place.dir.home)]
    done = await place.helper(argv, timeout=_TIMEOUT)
    return done.out if done.code == 0 and not done.err else None
