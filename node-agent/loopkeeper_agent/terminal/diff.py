"""Printing a session's change as a patch."""

import asyncio
import os
import stat
import sys
from pathlib import Path

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.host.client import HostClient, HostError
from loopkeeper_agent.workspace.changes import write_patch
from loopkeeper_api.layout import SessionDir
from loopkeeper_api.runtime.program import until_one_ends

_MOST = 2**27
_TIMEOUT = 120


def show(run_dir: Path, directory: SessionDir) -> None:
    """git obeys a workspace's config, so it is never run from here in one that a sandbox can write."""
    if directory.sandbox.exists():
        _print(directory.patch)
        return
    host, connected = HostClient(run_dir, lambda _: None), asyncio.Event()
    path = directory.root / f"changes-{os.urandom(4).hex()}.patch"

    async def ask_host() -> None:
        await connected.wait()
        if not await host.names(directory.workspace / ".git"):
            return
        try:
            if problem := await write_patch(Place(host, directory), path, _TIMEOUT):
                raise HostError(problem)
            _print(path)
        finally:
            for left in await host.glob(directory.root, f"{path.name}*"):
                await host.remove(left)

    try:
        asyncio.run(until_one_ends(host.serve(connected), ask_host()))
    except HostError as error:
        sys.exit(str(error))


def _print(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        sys.exit(f"{path.name} is not a file")
    with open(descriptor, "rb") as file:
        while file.tell() < _MOST and (chunk := file.read(2**20)):
            sys.stdout.buffer.write(chunk)
        if file.read(1):
            sys.stdout.buffer.write(b"\nThe diff is cut off here, after %d MiB.\n" % (_MOST >> 20))
    sys.stdout.buffer.flush()
