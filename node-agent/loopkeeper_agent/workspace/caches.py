"""Directories under HOME that the sessions of one repository share on a node."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import structlog

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.host.client import HostClient, HostError
from loopkeeper_agent.workspace.mirror import node_cache
from loopkeeper_api.names import digest
from loopkeeper_api.workitem import WorkItem

log = structlog.get_logger()

_SHARED = "shared"
# A directory that the session has filled by itself stays its own.
_LINK = """
home=$1; shift
while [ $# -gt 0 ]; do
  mkdir -p "$2" "$(dirname "$home/$1")"
  if [ -L "$home/$1" ] || [ ! -e "$home/$1" ]; then ln -sfn "$2" "$home/$1"; fi
  shift 2
done
"""

_SIZES = 'find "$1" -mindepth 1 -maxdepth 1 -print0 | du --summarize --block-size=1 --null --files0-from=-'

_in_use: Counter[Path] = Counter()  # by set-ups


def repository_caches(data_dir: Path, node: str, item: WorkItem) -> Path:
    return node_cache(data_dir, node) / _SHARED / digest(item.key.partition("#")[0], 16)


async def link(place: Place, shared: Path, caches: Sequence[str]) -> None:
    seen_at = place.dir.caches if place.sandbox else shared
    pairs = [word for cache in caches for word in (cache, str(seen_at / digest(cache)))]
    done = await place.helper(["sh", "-ec", _LINK, "link", str(place.dir.home), *pairs])
    if done.code != 0:
        raise HostError(f"the shared caches could not be linked: {done.err.strip()}")


@contextmanager
def in_use(shared: Path) -> Iterator[None]:
    """Keeps `trim` away."""
    _in_use[shared] += 1
    try:
        yield
    finally:
        _in_use[shared] -= 1


async def trim(host: HostClient, shared: Path, limit: int) -> None:
    """Empty the largest caches until the rest fit. Each goes whole: a tool cannot use one that has holes."""
    if not await host.names(shared):
        return
    # A sandbox may have put anything here, under any name.
    listed = await host.run(["sh", "-c", _SIZES, "sizes", str(shared)], timeout=600)
    rows = (row.split("\t", 1) for row in listed.out.split("\0")[:-1])
    sizes = sorted((int(size), Path(path)) for size, path in rows)
    while sum(size for size, _ in sizes) > limit and not _in_use[shared]:
        size, cache = sizes.pop()
        discarded = cache.with_suffix(".discarded")
        if cache != discarded:  # otherwise an earlier agent ended while it was deleting
            await host.move(cache, discarded)
            await host.make_directories(cache)
        await host.remove(discarded)
        log.info("cache.emptied", path=str(cache), size=size)


async def trim_all(host: HostClient, node: str, limit: int) -> None:
    """Harnesses fill the caches too, so this is due now and then."""
    folder = node_cache(host.data_dir, node) / _SHARED
    for name in await host.names(folder):
        await trim(host, folder / name, limit)
