"""What `kubectl loop doctor` can only learn on the node."""

import asyncio
import contextlib
import json
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

from loopkeeper_agent.host.client import HostClient, HostError
from loopkeeper_api.layout import tmux_socket
from loopkeeper_api.runtime.program import until_one_ends


def report(run_dir: Path, programs: list[str]) -> None:
    """What cannot be found is null."""
    facts: dict[str, object] = {
        "version": metadata.version("loopkeeper"),
        "tmux": _last_word("tmux", "-V"),
        "tmuxServer": _last_word("tmux", "-N", "-S", str(tmux_socket(run_dir)), "display-message", "-p", "#{version}"),
        "ttyd": _last_word("ttyd", "--version"),
        "tellsVersions": True,  # an earlier release has no harness-version
        "programs": None,
        "credentials": None,
    }
    host, connected = HostClient(run_dir, lambda _: None), asyncio.Event()

    async def ask_host() -> None:
        await connected.wait()
        facts["programs"] = {program: await host.which(program, None, host.data_dir) for program in programs}
        facts["credentials"] = sorted(await host.credentials())  # names, never values
        mount = await host.run(["sh", "-c", 'findmnt --noheadings --output OPTIONS --target "$0"', str(host.data_dir)])
        facts["noexec"] = "noexec" in mount.out.strip().rpartition("\n")[2].split(",")

    with contextlib.suppress(HostError):
        asyncio.run(until_one_ends(host.serve(connected), ask_host()))
    print(json.dumps(facts))


def harness_version(run_dir: Path, words: list[str]) -> None:
    """`words` are as for env: variables, and then the command."""
    host, connected = HostClient(run_dir, lambda _: None), asyncio.Event()

    async def ask_host() -> None:
        await connected.wait()
        # With no home, it can leave nothing in anybody's.
        print((await host.run(["env", "HOME=/dev/null", *words, "--version"], timeout=15)).out[:200])

    with contextlib.suppress(HostError):
        asyncio.run(until_one_ends(host.serve(connected), ask_host()))


def _last_word(*argv: str) -> str | None:
    if not shutil.which(argv[0]):
        return None
    try:
        words = subprocess.run(argv, capture_output=True, text=True, timeout=15).stdout.split()
    except subprocess.TimeoutExpired:
        return None
    return words[-1] if words else None
