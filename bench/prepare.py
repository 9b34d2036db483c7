"""From creating a session until its harness runs: with a set-up and a shared cache, and with a large checkout."""

import os
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

from bench.measure import Figure, cluster
from tests.support import echo
from tests.support.git_server import GitServer, git
from tests.support.package_index import PackageIndex
from tests.support.rig import Rig, clean_env
from tests.support.rig import run as run_program

ROUNDS = 5
PACKAGES, MODULES, MODULE_SIZE = 60, 150, 20_000  # 180 MB installed
FILES = 50_000


def run() -> list[Figure]:
    with cluster() as rig, GitServer(rig.scratch / "remote") as server:
        rig.set_credentials(GH_TOKEN=server.token)
        return [*_set_up(rig, server), *_check_out(rig, server)]


def _set_up(rig: Rig, server: GitServer) -> list[Figure]:
    with PackageIndex() as index:
        files = _python_project(index, rig.scratch / "project")
        env = index.env | {"UV_PYTHON": sys.executable}
        profile = {"repositories": ["octo/*"], "setup": "uv sync --frozen", "caches": [".cache/uv"], "env": env}
        rig.configure(echo.config(**server.config, profiles={"python": profile}))
        rounds = []
        for number in range(ROUNDS):  # a repository for each round, so that its caches start empty
            server.create(repo := f"octo/service{number}")
            server.change(repo, files)
            rounds.append([_until_started(rig, f"{repo}#{issue}") for issue in (1, 2)])
    first, second = (statistics.median(times) for times in zip(*rounds, strict=True))
    note = f"medians of {ROUNDS}: {second:.2f} s and {first:.2f} s"
    return [Figure("second session with uv sync, against the first", second / first, "times", 0.2, note=note)]


def _python_project(index: PackageIndex, directory: Path) -> dict[str, bytes]:
    noise, names = random.Random(1), [f"package{number}" for number in range(PACKAGES)]
    for name in names:
        index.add_wheel(name, {f"m{n}.py": f"# {noise.randbytes(MODULE_SIZE // 2).hex()}" for n in range(MODULES)})
    env = clean_env(directory) | index.env
    (directory / "pyproject.toml").write_text(f'[project]\nname = "service"\nversion = "1"\ndependencies = {names}\n')
    run_program(["uv", "lock"], env, cwd=directory)
    return {name: (directory / name).read_bytes() for name in ("pyproject.toml", "uv.lock")}


def _check_out(rig: Rig, server: GitServer) -> list[Figure]:
    server.create(repo := "octo/large")
    commit = "commit refs/heads/trunk\ncommitter b <b@loopkeeper.invalid> 0 +0000\ndata 0\nfrom refs/heads/trunk^0\n"
    files = (f"M 644 inline d{n % 500}/f{n}\ndata <<END\n{f'line of file {n} ' * 60}\nEND\n" for n in range(FILES))
    git(server.path(repo), "fast-import", "--quiet", input=commit + "".join(files))
    rig.configure(echo.config(**server.config))
    _until_started(rig, f"{repo}#1")
    ours, plain = [], []
    for number in range(2, ROUNDS + 2):
        os.sync()
        ours.append(_until_started(rig, f"{repo}#{number}"))
        os.sync()
        started = time.monotonic()
        subprocess.run(["git", "clone", "-q", server.path(repo), rig.scratch / f"plain{number}"], check=True)
        plain.append(time.monotonic() - started)
    mine, theirs = statistics.median(ours), statistics.median(plain)
    name, note = f"start with {FILES:,} files from a warm cache, against git clone", f"medians of {ROUNDS}"
    return [Figure(name, mine / theirs, "times", 1.2, note=f"{note}: {mine:.2f} s and {theirs:.2f} s")]


def _until_started(rig: Rig, ref: str) -> float:
    item, started = echo.Echo(rig, ref), time.monotonic()
    rig.apply(ref)
    item.wait_starts(1)
    return float(item.starts[0]["at"] - started)
