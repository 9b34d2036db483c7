"""Everything that comes before a harness is started."""

from dataclasses import replace

from loopkeeper_agent.delivery.input import CARRY_ON, COMPACT, Input
from loopkeeper_agent.harness.base import Adapter, CannotStart, Launch, Place
from loopkeeper_agent.sandbox.sandbox import SessionSandbox
from loopkeeper_agent.sandbox.terms import Terms
from loopkeeper_agent.session.history import History
from loopkeeper_agent.session.record import Record
from loopkeeper_agent.workspace.environment import QUIET_TOOLS
from loopkeeper_agent.workspace.preparation import Workspace
from loopkeeper_api.session import Cause, Session


class Launcher:
    def __init__(self, place: Place, workspace: Workspace, sandbox: SessionSandbox, history: History) -> None:
        self._place, self._workspace, self._sandbox, self._history = place, workspace, sandbox, history
        self._moves_at_launch = 0

    async def prepare(self, terms: Terms, adapter: Adapter, record: Record, headless: Input | None) -> Launch:
        """A launch that is ready to run. Raises CannotStart."""
        place, session, name = self._place, terms.session, terms.session.status.harness or ""
        host, directory = place.host, place.dir
        await host.make_directories(directory.workspace, directory.home, directory.transcript, place.private_tmux)
        if bool(terms.settings.sandbox) != bool(place.sandbox):
            await self._workspace.cancel()
            await self._sandbox.change_over(terms)
        prepared = await self._workspace.prepare(session)
        if record.run:
            await place.stop(place.mark)  # what the last run left behind
        message = (await self.with_news(session, headless, idle=True)).outgoing if headless else None
        adapter.wrapper, adapter.variables = prepared.wrapper, prepared.variables
        launch = await adapter.launch(record.conversation(name), message)
        env = QUIET_TOOLS | launch.env | adapter.harness.env | {"LOOPKEEPER_WORK_ITEM": str(session.item)}
        if not await place.which(program := launch.argv[0], prepared.path or env.get("PATH")):
            where = "where the sandbox sees it" if place.sandbox else "in the session host"
            fix = f"install it {where}, or correct harnesses.{name}.command"
            raise CannotStart("HarnessNotInstalled", f'no program "{program}" for harness {name}; {fix}')
        self._moves_at_launch = self._workspace.moves
        argv, terminal = [*prepared.wrapper, *launch.through, *launch.argv], "" if headless else str(record.run + 1)
        return replace(launch, argv=place.command(argv, env, terminal=terminal))

    async def with_news(self, session: Session, input: Input, *, idle: bool) -> Input:
        """Get the workspace ready for a message, and add what the agent should know of that. Raises CannotStart."""
        if input.kind in (CARRY_ON, COMPACT):  # no new work
            return input
        await self._workspace.follow_merge(session, idle=idle)
        if news := await self._workspace.attach_news(input.id):
            await self._history.note("workspace.news", news)
        news = self._workspace.news_for(input.id)
        return replace(input, text=f"[loopkeeper: {news}]\n\n{input.text}") if news else input

    def is_outdated(self, adapter: Adapter) -> bool:
        """With `permissions: edits`, a harness is told as it starts which branch it may push."""
        return adapter.harness.permissions == "edits" and self._moves_at_launch != self._workspace.moves


def after_launch(record: Record, harness: str, launch: Launch, now: float, *, headless: bool) -> Record:
    """The record of a run that is about to start."""
    if launch.lost:
        record = record.without_conversation(harness, launch.lost)
    elif launch.cannot_resume and not headless:
        problem = Cause(reason="CannotResume", message=f"harness {harness} has no resumeCommand, so it started afresh")
        record = record.but(conversation_problem=problem)
    elif record.conversation(harness).used:
        record = record.but(conversation_problem=None)
    return record.in_conversation(harness, launch.conversation).but(
        run=record.run + 1,
        ended_run=record.run,
        started_at=now,
        cleared=False,
        stopping=False,
        interrupting=False,
        suspended=False,
        carry_on=record.run + 1 if launch.interrupted else None,
    )
