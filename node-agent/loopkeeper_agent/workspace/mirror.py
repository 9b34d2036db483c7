"""The node's bare copy of a repository, from which its sessions clone. It is only a cache."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import structlog

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.workspace.git import Git, GitFailed
from loopkeeper_api.names import digest

log = structlog.get_logger()

T = TypeVar("T")

# A clone links the objects unread, so damage in an old one would reach every workspace. Checking them all is slow:
# it is done only if they are not as the last fetch left them.
_UPDATE = """
url=$1 default=$2; shift 2
export GIT_DIR=.
checksum() { find objects -type f -print0 | sort -z | xargs -0r cksum | cksum; }
git init --quiet --bare
test "$(checksum)" = "$(cat checksum 2>/dev/null)" || git fsck --no-dangling --no-progress >&2
git -c gc.autoDetach=false -c fetch.unpackLimit=1 fetch --quiet --prune -- "$url" "$@"
test -z "$default" || git symbolic-ref HEAD "refs/heads/$default"
checksum >checksum
"""

_locks: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)


def node_cache(data_dir: Path, node: str) -> Path:
    return data_dir / "cache" / node


class Mirror:
    def __init__(self, place: Place, git: Git, node: str, url: str) -> None:
        self.url, self.path = url, node_cache(place.host.data_dir, node) / f"{digest(url.lower(), 16)}.git"
        self.default: str | None = None  # the remote's default branch, as of the latest `use`
        self._place, self.git = place, git

    @property
    def source(self) -> str:
        """Where a workspace fetches from. A sandbox does not see the mirror."""
        return self.url if self._place.sandbox else str(self.path)

    async def use(self, read: Callable[[], Awaitable[T]], pull: int | None = None) -> T:
        """Bring it up to date, with this pull request's head, and run `read` while nothing changes it.

        If git fails although the remote answers, the copy is made anew and `read` runs once more.
        """
        head = await self.git(self._place.dir.root, "ls-remote", "--symref", "--", self.url, "HEAD")
        self.default = head.split()[1].removeprefix("refs/heads/") if head.startswith("ref:") else None
        async with _locks[self.path]:
            existed = bool(await self._place.host.names(self.path))
            try:
                await self._update(pull)
                return await read()
            except GitFailed as error:
                if not existed:
                    raise
                log.warning("cache.rebuilt", path=str(self.path), error=error.words)
            await self._place.host.remove(self.path)
            await self._update(pull)
            return await read()

    async def read(self, read: Callable[[], Awaitable[T]]) -> T:
        """Run `read` on it as it is, while nothing changes it."""
        async with _locks[self.path]:
            return await read()

    async def stored_default(self) -> str | None:
        """The default branch as of the latest `use` by any session."""
        head = await self._place.host.read(self.path / "HEAD") or b""
        return head.decode(errors="replace").strip().partition("ref: refs/heads/")[2] or None

    async def _update(self, pull: int | None) -> None:
        refs = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
        if pull:  # the * makes it optional
            refs.append(f"+refs/pull/{pull}/head*:refs/pull/{pull}/head*")
        await self._place.host.make_directories(self.path)
        await self.git.shell(self.path, _UPDATE, self.url, self.default or "", *refs)
