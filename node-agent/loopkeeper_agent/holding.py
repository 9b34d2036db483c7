"""One work item as this node holds it: its directory, its record and its harness's adapter."""

import json
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import structlog
from pydantic import ValidationError

from loopkeeper_agent import metrics
from loopkeeper_agent.harness.base import Adapter, CannotStart, Conversation, Launch, Outgoing, Place
from loopkeeper_agent.harness.registry import ADAPTERS
from loopkeeper_agent.host_client import HostError
from loopkeeper_agent.ledger import Ledger
from loopkeeper_agent.record import Record
from loopkeeper_agent.state import AgentState
from loopkeeper_agent.workspace import Workspace
from loopkeeper_api.layout import SessionDir
from loopkeeper_api.session import Cause, Session

log = structlog.get_logger()

TRANSCRIPT_TOPIC = "transcript "


class NotYet(CannotStart):
    """Nothing is wrong, and the item is woken when the wait is over."""


class Holding:
    def __init__(self, agent: AgentState, item: str) -> None:
        self.agent, self.item = agent, item
        self.place = Place(agent.host, SessionDir(agent.sessions_dir / item))
        self.record = Record()
        self.ledger = Ledger(agent.host, self.place.dir.ledger)
        self.workspace = Workspace(agent, self.place, item)
        self._adapter: Adapter | None = None
        self._watched: object = None

    async def load(self) -> None:
        stored = await self.agent.host.read(self.place.dir.record)
        try:
            self.record = Record.model_validate_json(stored) if stored is not None else Record()
        except ValidationError as error:
            problem = f"{self.place.dir.record} is damaged or from a later release; upgrade, or move it away"
            raise CannotStart("RecordUnreadable", problem) from error
        if stored is not None:
            await self.ledger.load()

    async def save(self, record: Record | None = None, /, **changes: object) -> None:
        """What is in memory changes only once it is on disk."""
        new = (record or self.record).model_copy(update=changes)
        if new != self.record:
            await self.agent.host.write(self.place.dir.record, new.model_dump_json(by_alias=True, indent=1))
            self.record = new

    def adapter(self, session: Session) -> Adapter:
        """A harness that is taken out of the config keeps its adapter, but is not started again."""
        name, config = session.status.harness or "", self.agent.config.current
        harness = config.harnesses.get(name)
        if harness and (not self._adapter or self._adapter.harness != harness):
            self._adapter = ADAPTERS[harness.kind](self.place, harness)
        if not self._adapter:
            raise CannotStart("UnknownHarness", config.no_such_harness(name))
        return self._adapter

    def conversation(self, session: Session) -> Conversation:
        return self.record.conversations.get(session.status.harness or "", Conversation())

    async def remember(self, session: Session, conversation: Conversation) -> None:
        if conversation != self.conversation(session):
            await self.save(conversations=self.record.conversations | {session.status.harness or "": conversation})

    async def watch(self, session: Session, *more: Path) -> None:
        """Have the host report new transcript segments, and the writes that the adapter cares about."""
        directories = [*self.adapter(session).watched(), *more]
        if self._watched != (wanted := (self.agent.host.connection, directories)):
            await self.agent.host.watch(TRANSCRIPT_TOPIC + self.item, [self.place.dir.transcript], writes=False)
            if directories:
                await self.agent.host.watch(self.item, directories, writes=True)
            self._watched = wanted

    async def unwatch(self) -> None:
        if self._watched:
            for topic in (self.item, TRANSCRIPT_TOPIC + self.item):
                await self.agent.host.watch(topic, [], writes=False)
            self._watched = None

    async def prepare(self, session: Session, headless: Outgoing | None = None, **changes: object) -> Launch:
        """Everything before a start, which goes on record with `changes`. The launch is ready to run."""
        host, config, name = self.agent.host, self.agent.config.current, session.status.harness or ""
        if name not in config.harnesses:
            raise CannotStart("UnknownHarness", config.no_such_harness(name))
        if not self.agent.seats.take(self.item):
            raise NotYet("NodeFull", f"the node is at maxSessionsPerNode ({config.max_sessions_per_node})")
        adapter, directory, record = self.adapter(session), self.place.dir, self.record
        await host.make_directories(directory.workspace, directory.home, directory.transcript, self.place.private_tmux)
        if adapter.harness.messages and not await self.workspace.ready(session):
            raise NotYet("CheckingOut", "the repository is being checked out")
        if record.run:
            await host.stop(self.place.mark)  # what the last run left behind
        launch = await adapter.launch(self.conversation(session), headless)
        env = launch.env | adapter.harness.env | {"LOOPKEEPER_WORK_ITEM": str(session.item)}
        if not await host.which(program := launch.argv[0], env.get("PATH"), directory.workspace):
            fix = f"install it in the session host, or correct harnesses.{name}.command"
            raise CannotStart("HarnessNotInstalled", f'no program "{program}" for harness {name}; {fix}')

        problem = launch.lost or (None if record.run else record.conversation_problem)
        if launch.cannot_resume and not headless:
            problem = Cause(reason="CannotResume", message=f"harness {name} has no resumeCommand, so it started afresh")
        await self.save(
            run=record.run + 1,
            started_at=time.time(),
            cleared=False,
            stopping=False,
            suspended=False,
            conversations=record.conversations | {name: launch.conversation},
            conversation_number=record.conversation_number + bool(launch.lost),
            conversation_problem=problem,
            carry_on=record.run + 1 if launch.interrupted and not headless else None,
            **changes,
        )
        if problem and problem.reason != "CannotResume":
            await self.emit(session, "session.resume_failed", problem.message, warning=True)
        return replace(launch, argv=self.place.command([*launch.through, *launch.argv], env))

    async def emit(self, session: Session | None, event: str, message: str, *, warning: bool = False) -> None:
        """A log line, a Kubernetes Event and a line in the history."""
        metrics.EVENTS.labels(event).inc()
        if session:
            self.agent.events.emit(session, event, message, warning=warning)
        else:
            log.info(event, work_item=self.record.work_item, tmux_target=None, message=message)
        await self.note(event, message, warning=warning)

    async def note(self, event: str, message: str, *, warning: bool = False) -> None:
        """A line in the history only."""
        line = {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "event": event,
            "level": "warning" if warning else "info",
            "message": message,
        }
        try:
            await self.agent.host.append(self.place.dir.events, json.dumps(line) + "\n")
        except HostError as error:
            log.warning("history.dropped", work_item=self.record.work_item, error=str(error))
