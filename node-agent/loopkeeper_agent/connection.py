"""Staying connected to the session host and its tmux server."""

import asyncio
import contextlib
import subprocess
import time
from collections.abc import Callable

import structlog

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.host_client import HostError
from loopkeeper_agent.process_runner import STARTED
from loopkeeper_agent.state import AgentState
from loopkeeper_agent.tmux.control import TmuxError
from loopkeeper_api.layout import SessionDir
from loopkeeper_api.runtime.program import until_one_ends
from loopkeeper_api.session import Cause

log = structlog.get_logger()

_SWEEP_EVERY = 30
_WORTH_REPORTING = 2.0  # a shorter outage changes no status


async def stay_connected(agent: AgentState, wake_all: Callable[[], None]) -> None:
    own_version = subprocess.run(["tmux", "-V"], capture_output=True, text=True, check=True).stdout.split()[-1]
    lost_at = time.monotonic()
    while True:
        host_up, tmux_up = asyncio.Event(), asyncio.Event()
        try:
            await until_one_ends(
                agent.host.serve(host_up),
                agent.tmux.control.serve(tmux_up),
                _follow_tmux(agent, [host_up, tmux_up], own_version, wake_all),
            )
        except (HostError, TmuxError) as error:
            if agent.connected:
                agent.connected, lost_at = False, time.monotonic()
                log.warning("host.lost", error=str(error))
            if not agent.outage and time.monotonic() - lost_at > _WORTH_REPORTING:
                agent.outage = Cause(reason="HostUnreachable", message=f"{error}; check the node's session-host pod")
                log.warning("host.unreachable", error=str(error))
                wake_all()
        await asyncio.sleep(min(0.01 + (time.monotonic() - lost_at) / 4, 0.5))


async def _follow_tmux(
    agent: AgentState, up: list[asyncio.Event], own_version: str, wake_all: Callable[[], None]
) -> None:
    tmux, history = agent.tmux, agent.config.current.tmux.history_limit
    await asyncio.gather(*(event.wait() for event in up))
    await tmux.set_up(history)
    await tmux.sweep()
    agent.mismatch = None
    if tmux.version != own_version:
        fix = "use images of one release, then delete the node's session-host pod"
        message = f"the agent has tmux {own_version} and the server is {tmux.version}, so nothing is ended; {fix}"
        agent.mismatch = Cause(reason="TmuxMismatch", message=message)
    for item, pane in tmux.panes.items():
        if pane.live:
            agent.seats.keep(item)
    for run in await agent.host.glob(agent.sessions_dir, f"*/runs/*{STARTED}"):
        agent.wake(run.parent.parent.name)  # it has no pane by which to find it, if its resource has gone
    marks = await agent.host.marks()
    for item in await agent.host.names(agent.sessions_dir):
        if Place(agent.host, SessionDir(agent.sessions_dir / item)).mark in marks:
            agent.wake(item)  # nor has what outlived the tmux server
    agent.connected, agent.outage = True, None
    log.info("host.connected", tmux=tmux.version, sessions=len(tmux.panes))
    wake_all()
    while True:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(tmux.reshaped.wait(), _SWEEP_EVERY)
        await asyncio.sleep(0.02)  # out of the way of the start that may have caused this
        tmux.reshaped.clear()
        began = time.monotonic()
        if history != (history := agent.config.current.tmux.history_limit):
            await tmux.set_up(history)
        await tmux.sweep()
        await asyncio.sleep(min((time.monotonic() - began) * 10, 2))  # a rush of starts is not a rush of sweeps
