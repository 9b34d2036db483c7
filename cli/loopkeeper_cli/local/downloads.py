"""Programs from conda-forge, in a cache that all of a user's embedded clusters share."""

import asyncio
import fcntl
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from loopkeeper_api.names import digest
from loopkeeper_cli.failure import Failure

PACKAGES = ("etcd=3.4.16", "kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "tmux=3.6a", "ttyd=1.7.7")
PROGRAMS = ("etcd", "kube-apiserver", "kubectl", "tmux", "ttyd")
GIT_LFS = ("git-lfs=3.7.1",)
BUBBLEWRAP = ("bubblewrap=0.11.1",)
_CHANNEL = "conda-forge"
_OWN_PROGRAMS = "LOOPKEEPER_PROGRAMS_DIR"


def cache_dir() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "loopkeeper"
    return Path(os.environ.get("LOOPKEEPER_CACHE_DIR") or default).resolve()


def programs_dir() -> Path:
    """The directory with all of PROGRAMS. PATH is not searched: a distribution's tmux is too old to trust."""
    if not (own := os.environ.get(_OWN_PROGRAMS)):
        return conda_bin(PACKAGES)
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=own)]:
        raise Failure(f"{_OWN_PROGRAMS} ({own}) has no {', '.join(missing)}; add what is missing, or unset it")
    return Path(own).resolve()


def optional(program: str, specs: Sequence[str], needed_for: str) -> Path | None:
    """None if it is left to PATH. Only some users need it, so `up` goes on without."""
    if own := os.environ.get(_OWN_PROGRAMS):
        return Path(found).resolve() if (found := shutil.which(program, path=own)) else None
    try:
        return conda_bin(specs) / program
    except Failure:
        print(f"note: {program} could not be downloaded; {needed_for} need one on your PATH", file=sys.stderr)
        return None


def conda_bin(specs: Sequence[str]) -> Path:
    with cached("conda", specs) as (prefix, missing):
        if missing:
            print(f"Installing {', '.join(specs)} from conda-forge into {prefix}", file=sys.stderr)
            asyncio.run(_install(specs, prefix))
    return prefix / "bin"


@contextmanager
def cached(kind: str, specs: Sequence[str]) -> Iterator[tuple[Path, bool]]:
    """A directory for these packages, and whether the caller has to fill it. Others wait meanwhile."""
    directory = cache_dir() / f"{kind}-{digest(' '.join(sorted(specs)), 12)}"
    complete = directory / ".complete"
    directory.parent.mkdir(parents=True, exist_ok=True)
    with directory.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if missing := not complete.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
        yield directory, missing
        complete.touch()


async def _install(specs: Sequence[str], prefix: Path) -> None:
    import rattler
    from rattler.exceptions import SolverError

    gateway = rattler.Gateway(cache_dir=cache_dir() / "repodata")
    way_out = f"set {_OWN_PROGRAMS} to a directory with {', '.join(PROGRAMS)}"

    async def solve(wanted: Sequence[str]) -> list[rattler.RepoDataRecord] | None:
        machine = rattler.VirtualPackage.detect()
        try:
            return await rattler.solve([_CHANNEL], wanted, gateway=gateway, virtual_packages=machine)
        except SolverError:
            return None

    try:
        if (records := await solve(specs)) is not None:
            return await rattler.install(records, prefix, cache_dir=cache_dir() / "packages", show_progress=True)
        missing = [spec for spec in specs if await solve([spec]) is None] or specs
    except Exception as error:  # rattler's errors have no common base
        cause = " ".join(str(error).split())
        raise Failure(f"cannot install from conda-forge: {cause}; check the network, or {way_out}") from None
    raise Failure(f"conda-forge has no {', '.join(missing)} for this machine ({rattler.Subdir.current()}); {way_out}")
