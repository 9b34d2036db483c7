"""One look at a session's harness. It changes nothing."""

from dataclasses import dataclass

from loopkeeper_agent.harness.base import Adapter, Conversation, Look
from loopkeeper_agent.harness.reading import Asked, Reading
from loopkeeper_agent.runners.base import Run, Runner
from loopkeeper_agent.session.record import Record
from loopkeeper_api.meta import Json
from loopkeeper_api.session import Activity
from loopkeeper_api.turns import GatewayCounts


@dataclass(frozen=True)
class Observation:
    run: Run | None
    conversation: Conversation
    look: Look | None = None  # of a live harness
    reading: Reading | None = None
    asked: Asked | None = None
    gateway: GatewayCounts | None = None

    @property
    def live(self) -> bool:
        return bool(self.run and self.run.live)

    @property
    def activity(self) -> Activity | None:
        return self.look.activity if self.look else None

    @property
    def working(self) -> bool:
        """In a turn, as opposed to idle with a command in the background."""
        return bool(self.look and self.activity is Activity.BUSY and not self.look.background)

    @property
    def in_turn(self) -> bool:
        return self.working or self.activity is Activity.NEEDS_INPUT


async def observe(runner: Runner, adapter: Adapter | None, record: Record, harness: str, cursor: Json) -> Observation:
    """Without an adapter, for a harness that has left the config, it can still be kept or ended."""
    run, conversation = await runner.look(record.unended), record.conversation(harness)
    if not adapter or not (record.unended or (run and run.live)):
        return Observation(run, conversation)
    if not (run and run.live):
        return Observation(run, await adapter.recall(conversation), reading=await adapter.read(cursor))
    asked = await adapter.question()
    if terminal := runner.terminal():
        look = await adapter.look(terminal, conversation)
    else:
        look = Look(conversation, Activity.NEEDS_INPUT if asked else Activity.BUSY)
    # After the look, so that a harness is not seen idle before the end of its turn is known.
    return Observation(run, look.conversation, look, await adapter.read(cursor), asked)
