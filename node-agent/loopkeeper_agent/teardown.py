"""Ending an item's processes and its tmux session, without losing output."""

import asyncio

from loopkeeper_agent import transcript
from loopkeeper_agent.holding import Holding
from loopkeeper_agent.tmux.pane import Pane


async def save_unrecorded(holding: Holding, pane: Pane | None) -> None:
    """If the latest run's recorder has stopped, put what tmux still has into the transcript."""
    if pane and pane.run == holding.record.run and holding.record.unended and not pane.piped:
        await transcript.add_scrollback(holding.place, await holding.agent.tmux.scrollback(pane))


async def tear_down(holding: Holding) -> None:
    """If the transcript cannot be saved, this raises with the harness stopped and its pane still there."""
    host, tmux, place = holding.agent.host, holding.agent.tmux, holding.place
    await holding.workspace.cancel()
    await host.stop(place.mark)
    for _ in range(100):  # tmux calls a pane dead once it has passed on the last of its output
        if not (pane := await tmux.look(holding.item)) or not pane.live:
            break
        await asyncio.sleep(0.01)
    if pane:
        await save_unrecorded(holding, pane)
        await tmux.kill(pane)
    for _ in range(200):  # the recorder ends by itself once it has written everything
        if not await host.marked(place.recorder_mark):
            break
        await asyncio.sleep(0.01)
    await host.stop(place.recorder_mark)
    await host.remove(place.private_tmux)
    await holding.unwatch()
    await transcript.trim(place, holding.agent.config.current.retention.max_transcript_size)
    holding.agent.seats.release(holding.item)
