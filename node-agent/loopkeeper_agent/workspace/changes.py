"""The change in a workspace: its size, and its patch."""

import re
from pathlib import Path

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.harness.text import clean
from loopkeeper_agent.workspace.output import last_lines
from loopkeeper_api.turns import Work

_TIMEOUT = 10
_ANSWER = re.compile(r"(.*)\n([0-9]{1,9})\n([0-9]{1,9})\n(.{0,200})\n?")

# It works on a copy of the index: the harness's own git must never find a lock of ours, and new files must count.
_PREPARE = """
cd "$1"
export HOME="$2" GIT_DIR=.git GIT_INDEX_FILE="$3" GIT_OPTIONAL_LOCKS=0 LC_ALL=C
git() { command git -c core.fsmonitor=false -c core.splitIndex=false -c core.bigFileThreshold=2m "$@"; }
rm -f "$3" "$3.lock"
trap 'rm -f "$GIT_INDEX_FILE"' EXIT
test ! -f .git/index || cp -p .git/index "$3"
base=$(git merge-base HEAD refs/remotes/origin/HEAD) || base=$(git hash-object -t tree /dev/null)
git add --intent-to-add --ignore-errors . || true
compared="--no-ext-diff --no-textconv --ignore-submodules=dirty $base --"
"""
_MEASURE = f"""{_PREPARE}
git branch --show-current | grep . || echo
git rev-list --count --ignore-missing HEAD --not refs/remotes/origin/HEAD --
git rev-list --count --ignore-missing HEAD --not --remotes --
git diff --shortstat $compared
"""
_PATCH = f"""{_PREPARE}
git -c core.bigFileThreshold=100m -c core.quotePath=false -c diff.suppressBlankEmpty=false \
  diff --no-color --src-prefix=a/ --dst-prefix=b/ --output="$4.new" $compared
mv -f "$4.new" "$4"
"""


async def measure(place: Place) -> Work | None:
    """None if the workspace is no clone, or git does not answer in time."""
    directory = place.dir
    paths = (
        directory.workspace,
        directory.home,
        (directory.exchange if place.sandbox else directory.root) / "index.measured",
    )
    done = await place.helper(["sh", "-ec", _MEASURE, "measure", *map(str, paths)], timeout=_TIMEOUT)
    if done.code != 0 or not (said := _ANSWER.fullmatch(done.out)):  # a sandbox may answer anything
        return None
    branch, commits, unpushed, stat = said.groups()
    counts = {noun: int(count) for count, noun in re.findall(r"([0-9]{1,9}) (file|insertion|deletion)", stat)}
    return Work(
        branch=clean(branch)[:255],
        commits=int(commits),
        unpushed=int(unpushed),
        files=counts.get("file", 0),
        insertions=counts.get("insertion", 0),
        deletions=counts.get("deletion", 0),
    )


async def keep_patch(place: Place) -> None:
    """For a sandbox, which may be closed when somebody wants to read its change."""
    if problem := await write_patch(place, place.dir.patch, _TIMEOUT):
        await place.host.write(place.dir.patch, f"The change could not be read: {problem}\n")


async def write_patch(place: Place, path: Path, timeout: float) -> str | None:
    """Returns why it could not."""
    paths = (place.dir.workspace, place.dir.home, f"{path}.index", path)
    done = await place.helper(["sh", "-ec", _PATCH, "patch", *map(str, paths)], timeout=timeout)
    if done.code is None:
        return f"git took more than {timeout:g} s"
    return f"git: {last_lines(done.err, count=1, length=300)}" if done.code else None
