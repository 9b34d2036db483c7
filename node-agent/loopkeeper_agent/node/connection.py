"""Staying connected to the session host and its tmux server."""

import asyncio
import contextlib
import subprocess
from collections.abc import Awaitable, Callable

import structlog

from loopkeeper_agent.host.client import HostClient, HostError
from loopkeeper_agent.tmux.client import Tmux
from loopkeeper_agent.tmux.control import TmuxError
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.program import until_one_ends
from loopkeeper_api.session import Cause

log = structlog.get_logger()

_SWEEP_EVERY = 30
_WORTH_REPORTING = 2.0  # a shorter outage changes no status


class Connection:
    def __init__(self, host: HostClient, tmux: Tmux, config: LiveConfig, clock: Clock) -> None:
        self.up = False  # to the host and to tmux, with tmux's sessions listed
        self.outage: Cause | None = None  # why not, once that has lasted
        self.mismatch: Cause | None = None  # this pod's tmux is not the server's
        self._host, self._tmux, self._config, self._clock = host, tmux, config, clock

    async def run(self, take_stock: Callable[[], Awaitable[None]], changed: Callable[[], None]) -> None:
        """`take_stock` runs on each new connection, before that counts as up."""
        own_version = subprocess.run(["tmux", "-V"], capture_output=True, text=True, check=True).stdout.split()[-1]
        lost_at = self._clock.monotonic()

        async def once_connected(*parts: asyncio.Event) -> None:
            await asyncio.gather(*(part.wait() for part in parts))
            await self._tmux.set_up(history := self._config.current.tmux.history_limit)
            await self._tmux.sweep()
            self.mismatch = _mismatch(own_version, self._tmux.version)
            await take_stock()
            self.up, self.outage = True, None
            log.info("host.connected", tmux=self._tmux.version, sessions=len(self._tmux.panes))
            changed()
            await self._keep_sweeping(history)

        while True:
            host_up, tmux_up = asyncio.Event(), asyncio.Event()
            try:
                await until_one_ends(
                    self._host.serve(host_up), self._tmux.control.serve(tmux_up), once_connected(host_up, tmux_up)
                )
            except (HostError, TmuxError) as error:
                if self.up:
                    self.up, lost_at = False, self._clock.monotonic()
                    log.warning("host.lost", error=str(error))
                if not self.outage and self._clock.monotonic() - lost_at > _WORTH_REPORTING:
                    self.outage = Cause(reason="HostUnreachable", message=f"{error}; check the node's session-host pod")
                    log.warning("host.unreachable", error=str(error))
                    changed()
            await asyncio.sleep(min(0.01 + (self._clock.monotonic() - lost_at) / 4, 0.5))

    async def _keep_sweeping(self, history: int) -> None:
        tmux = self._tmux
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(tmux.reshaped.wait(), _SWEEP_EVERY)
            await asyncio.sleep(0.02)  # so that it does not slow the start that may have caused it
            tmux.reshaped.clear()
            began = self._clock.monotonic()
            if history != (history := self._config.current.tmux.history_limit):
                await tmux.set_up(history)
            await tmux.sweep()
            await asyncio.sleep(min((self._clock.monotonic() - began) * 10, 2))  # many starts share one sweep


def _mismatch(own: str, server: str) -> Cause | None:
    if own == server:
        return None
    fix = "use images of one release, then delete the node's session-host pod"
    return Cause(
        reason="TmuxMismatch",
        message=f"the agent has tmux {own} and the server is {server}, so nothing is ended; {fix}",
    )
