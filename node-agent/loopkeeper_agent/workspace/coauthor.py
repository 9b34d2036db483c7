"""Adding a Co-authored-by trailer to the commits made in a workspace."""

import shlex
from pathlib import Path

from loopkeeper_agent.workspace.git import Git

# Unlike commit-msg, this hook also runs under --no-verify.
_HOOK = """\
#!/bin/sh
exec git interpret-trailers --in-place --if-exists addIfDifferent --trailer {trailer} "$1"
"""
_INSTALL = """
mkdir -p .git/hooks
printf %s "$1" >.git/hooks/prepare-commit-msg
chmod +x .git/hooks/prepare-commit-msg
"""
# husky and its kind point git at another directory of hooks. A third one runs both theirs and ours.
_CHAIN = """
own=.git/hooks/prepare-commit-msg both=$PWD/.git/loopkeeper-hooks
theirs=$(git config --local --path core.hooksPath) && test -x "$own" && test "$theirs" != "$both" || exit 0
git config loopkeeper.hooksPath "$theirs"
mkdir -p "$both"
for hook in $1; do
  {
    echo '#!/bin/sh'
    test "$hook" != prepare-commit-msg || echo '"${0%/*}/../hooks/prepare-commit-msg" "$@"'
    echo 'hook=$(git config loopkeeper.hooksPath)/${0##*/}; test ! -x "$hook" || exec "$hook" "$@"'
  } >"$both/$hook"
  chmod +x "$both/$hook"
done
git config core.hooksPath "$both"
"""
_CLIENT_HOOKS = (
    "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg "
    "post-commit pre-rebase post-checkout post-merge pre-push post-rewrite pre-auto-gc"
)


async def credit(git: Git, clone: Path, person: str) -> None:
    """`person` is like `octocat <ADDRESS>`."""
    trailer = shlex.quote(f"Co-authored-by: {' '.join(person.split())[:300]}")
    await git.shell(clone, _INSTALL, _HOOK.format(trailer=trailer))


async def keep_crediting(git: Git, clone: Path) -> None:
    """After the set-up, which may have installed the repository's own hooks."""
    await git.shell(clone, _CHAIN, _CLIENT_HOOKS)
