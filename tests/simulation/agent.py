"""A node. Its life-cycle decisions are the real ones; its disk, tmux and harnesses are a few fields."""

import asyncio
import contextlib
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime

from loopkeeper_agent.session import lifecycle
from loopkeeper_agent.session.lifecycle import Step, Wait, Wish
from loopkeeper_agent.session.record import Record
from loopkeeper_api import labels
from loopkeeper_api.lease import Active, holdings, lease_name
from loopkeeper_api.message import MessagePhase, Progress
from loopkeeper_api.names import directory_name
from loopkeeper_api.runtime.kube import LEASES, KubeError
from loopkeeper_api.session import Activity, Exit, Observed, PaneState, State, holder
from loopkeeper_api.turns import LastTurn, Question, TurnOutcome
from tests.simulation.parts import Part

_RENEW_EVERY = 10


@dataclass
class Pane:
    run: int
    live: bool = True
    exit: Exit | None = None
    turn: list[str] = field(default_factory=list)  # the messages that the running turn has read
    question: Question | None = None

    @property
    def dead(self):
        return not self.live

    @property
    def activity(self):
        return Activity.NEEDS_INPUT if self.question else Activity.BUSY if self.turn else Activity.IDLE


@dataclass
class Directory:
    record: Record = field(default_factory=Record)
    pane: Pane | None = None
    active: Active | None = None
    ledger: dict[str, Progress] = field(default_factory=dict)  # by message
    heard: list[str] = field(default_factory=list)
    last_turn: LastTurn | None = None

    @property
    def live(self):
        return bool(self.pane and self.pane.live)


class Agent(Part):
    def __init__(self, world, name):
        super().__init__(world)
        self.name, self.directories, self.server, self.changed = name, {}, 0, asyncio.Event()
        self._config = world.new_config().current

    def lose_tmux(self):
        self.server += 1
        for directory in self.directories.values():
            directory.pane = None
        self.changed.set()

    async def work(self):
        self._leased, self._renewed = None, -math.inf
        for store in (self.sessions, self.messages):
            store.listeners.append(lambda *_: self.changed.set())
        while self.name not in self.world.off:
            self.changed.clear()
            try:
                again = await self._pass()
            except KubeError:
                again = 0.2
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(again):
                    await self.changed.wait()
        await asyncio.Future()  # until its cancellation arrives

    async def _pass(self):
        own, again = self.sessions.on_node(self.name), _RENEW_EVERY
        holders = {item: holder([s for s in own if s.item == item]) for item in dict.fromkeys(s.item for s in own)}
        for item, directory in self.directories.items():
            if item not in holders:
                directory.pane, directory.record = None, directory.record.ended().but(cleared=True)
        for item, session in holders.items():
            again = min(again, self._drive(session, self.directories.setdefault(item, Directory())))
        await self._renew()
        for item, session in holders.items():
            if (seen := self._observed(session, self.directories[item])) != session.status.observed:
                await self.sessions.set_status(session, {"observed": seen.wire()}, node=self.name)
        for directory in self.directories.values():
            for name, progress in list(directory.ledger.items()):
                message = self.messages.get(name)
                if message and message.status.node_name == self.name and message.status.observed != progress:
                    await self.messages.set_status(message, {"observed": progress.wire()}, node=self.name)
        return again

    async def _renew(self):
        active = {directory_name(item): each.active for item, each in self.directories.items() if each.pane}
        notes, clock = holdings(active, list(map(directory_name, self.directories))), self.clock
        if notes != self._leased or clock.monotonic() >= self._renewed + _RENEW_EVERY:
            spec = {"holderIdentity": f"pod-{self.name}", "renewTime": clock.now().isoformat()}
            await self.kube.patch(LEASES, lease_name(self.name), {"metadata": {"annotations": notes}, "spec": spec})
            self._leased, self._renewed = notes, clock.monotonic()

    def _inputs(self, session, directory):
        mine = (m for m in self.messages.find(session.name) if m.status.node_name == self.name and not m.finished)
        for message in sorted(mine, key=lambda message: message.status.sequence):
            if message.status.session_uid != session.metadata.uid or message.name in directory.ledger:
                continue
            if message.status.session_generation > session.metadata.generation:
                return
            yield message

    def _drive(self, session, directory):
        """Gives the seconds after which it wants to look again."""
        now = self.clock.time()
        directory.active = Active(session.name, session.status.tmux_session)
        if directory.record.state is not session.spec.state:
            closing = {"closed_at": now, "interrupting": directory.live} if not session.running else {}
            directory.record = directory.record.awake().but(state=session.spec.state, **closing)
        for _ in range(50):
            self.world.counts["life-cycle decisions"] += 1
            inputs = self._settle(session, directory)
            wish = Wish(
                session.spec.state,
                restarted_at=session.metadata.annotations.get(labels.RESTARTED_AT),
                message_waits=bool(inputs),
            )
            step = lifecycle.next_step(wish, directory.pane, directory.record, self._config, now)
            if isinstance(step, Wait):
                return step.seconds
            if step is not Step.DELIVER:
                self._take(step, session, directory, wish, now)
            elif inputs and not directory.pane.question:
                directory.ledger[inputs[0].name] = Progress(phase=MessagePhase.DELIVERED)
                directory.heard.append(inputs[0].name)
                directory.pane.turn.append(inputs[0].name)
            else:
                return math.inf
        raise AssertionError(f"the life cycle does not come to rest: {step} for {directory.record}")

    def _settle(self, session, directory):
        """End the messages that need no turn, and give the rest."""
        rest, pane = [], directory.pane
        for message in list(self._inputs(session, directory)):
            if not session.running:
                directory.ledger[message.name] = Progress(phase=MessagePhase.FAILED, reason="SessionClosed")
            elif not message.spec.answers:
                rest += [] if session.spec.paused else [message]
            elif pane and pane.question and pane.question.id == message.spec.answers:
                directory.ledger[message.name], pane.question = Progress(phase=MessagePhase.DELIVERED), None
            else:
                directory.ledger[message.name] = Progress(phase=MessagePhase.FAILED, reason="QuestionGone")
        return rest

    def _take(self, step, session, directory, wish, now):
        record, pane, server = directory.record, directory.pane, str(self.server)
        match step:
            case Step.START:
                assert session.running and not directory.live, f"{session.name} starts beside itself, or closed"
                record = record.but(run=record.run + 1, server=server, started_at=now, cleared=False, suspended=False)
                record, pane = record.but(restarts=record.run - 1, retry_at=0), Pane(record.run)
            case Step.RESTORE:
                record, pane = record.but(cleared=False), Pane(0, live=False)
            case Step.NOTE_EXIT:
                policy, backoff = session.spec.restart_policy, self._config.backoff
                record = lifecycle.after_exit(record, pane and pane.exit, server, policy, backoff, now)
            case Step.INTERRUPT:
                record, pane = record.but(interrupting=False), Pane(pane.run)
            case Step.RESTART:
                record = record.awake().but(restarted_at=wish.restarted_at, stopping=bool(record.unended))
            case Step.STOP:
                record, pane = record.but(stopping=True), Pane(pane.run, live=False)
            case Step.CLEAR:
                assert session.spec.state is State.KILLED
                record, pane = record.ended().but(cleared=True), None
            case _:
                raise AssertionError(f"nothing here asks for {step}")
        directory.record, directory.pane = record, pane

    def _observed(self, session, directory):
        record, pane, live = directory.record, directory.pane, directory.live
        backing_off = session.running and not live and not record.suspended and record.retry_at
        return Observed(
            node_name=self.name,
            generation=session.metadata.generation,
            claim=session.status.claim,
            pane=PaneState.LIVE if live else PaneState.DEAD if pane else PaneState.ABSENT,
            activity=pane.activity if live else None,
            question=pane.question if live else None,
            restarts=record.restarts,
            last_exit=record.last_exit,
            suspended=record.suspended or None,
            retry_at=datetime.fromtimestamp(int(record.retry_at), UTC) if backing_off else None,
            last_turn=directory.last_turn,
        )

    # What a harness does

    def end_turn(self, directory, id):
        pane, words = directory.pane, f"The words of {id}."
        if pane.turn and not pane.question:
            directory.last_turn = LastTurn(id=id, outcome=TurnOutcome.ANSWERED, summary=words)
            for name in pane.turn:
                directory.ledger[name] = Progress(phase=MessagePhase.DELIVERED, reply=words, turn=id)
            pane.turn = []

    def ask(self, directory, id):
        """In place of any open question, which the terminal has then answered."""
        if directory.pane.turn:
            now = self.clock.now()
            directory.pane.question = Question(id=id, kind="Permission", text=f"run {id}", asked_at=now)

    def exit(self, directory, _):
        directory.pane = Pane(directory.pane.run, live=False, exit=Exit(code=1))
