"""Deleting the directories of sessions that are long gone, after saving any work that is only there."""

import asyncio
import time
from datetime import UTC, datetime

import structlog

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.holding import Holding
from loopkeeper_agent.host_client import HostError
from loopkeeper_agent.state import AgentState
from loopkeeper_api.quantities import NEVER

log = structlog.get_logger()

# Prints nothing only for a clone whose every change is committed and whose every commit is on a remote.
_UNSAVED = """
test -d .git || { ls -A; exit; }
git status --porcelain --untracked-files=all --ignore-submodules=none
git log --oneline --all --not --remotes
"""


async def scan(agent: AgentState) -> None:
    """Wake each stored item now and then, so that its keeper sees whether its time is up."""
    scanned = 0.0
    while True:
        await asyncio.sleep(1)
        keep = agent.config.current.retention.delete_after
        if keep != NEVER and agent.connected and time.monotonic() >= scanned + min(keep, 3600):
            scanned = time.monotonic()
            try:
                for item in await agent.host.names(agent.sessions_dir):
                    if not agent.sessions.find(item):
                        agent.wake(item)
            except HostError as error:
                log.warning("retention.failed", error=str(error))


async def delete_if_expired(holding: Holding) -> None:
    """For an item that has no resource here."""
    record, place = holding.record, holding.place
    keep = holding.agent.config.current.retention.delete_after
    if record.resource or not record.cleared or time.time() < (record.closed_at or NEVER) + keep:
        return
    saved = await _save_work(place) if await place.host.glob(place.dir.workspace, "*") else None
    await place.host.remove(place.dir.root)
    log.info("session.deleted", work_item=record.work_item, tmux_target=None, saved_work=saved)


async def _save_work(place: Place) -> str | None:
    found = await place.run(["sh", "-ec", _UNSAVED], {})
    if found.code == 0 and not found.out and not found.err:
        return None
    archive = place.host.data_dir / "saved" / f"{place.dir.root.name}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.tar.gz"
    await place.host.make_directories(archive.parent)
    done = await place.host.run(["tar", "-C", str(place.dir.root), "-czf", str(archive), "workspace"], timeout=3600)
    if done.code != 0:
        await place.host.remove(archive)
        raise HostError(f"the workspace could not be saved, so it stays: {done.err.strip()}")
    return str(archive)
