"""Carries out what routing decides. With a cache that is up to date, a comment is one write and no read."""

import asyncio
from dataclasses import dataclass
from enum import StrEnum

from loopkeeper_api.meta import Json
from loopkeeper_api.names import resource_name
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import MESSAGES, SESSIONS, Kube, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_operator.intake.events import Event, ItemEvent
from loopkeeper_operator.intake.facts import FactFinder, Facts, closed_by
from loopkeeper_operator.intake.routing import route
from loopkeeper_operator.intake.steps import Create, Ignore, Send, Step, Update
from loopkeeper_operator.intake.tracking import track

_CONFLICTS = 25
_PAUSE = 0.02
_WRITES_AT_ONCE = 32
_FRESH = 5  # seconds; an older start may be a redelivery, and is worth a read of the history


class Verdict(StrEnum):
    STORED = "stored"
    DUPLICATE = "duplicate"
    IGNORED = "ignored"


@dataclass(frozen=True)
class DispatchResult:
    verdict: Verdict
    detail: str
    provisional: bool = False


class Dispatcher:
    def __init__(self, kube: Kube, config: LiveConfig, finder: FactFinder, clock: Clock) -> None:
        self._kube, self._config, self._finder, self._clock = kube, config, finder, clock
        self._turns = asyncio.Semaphore(_WRITES_AT_ONCE)

    async def dispatch(self, event: Event, *, patience: float = 0, reread: bool = True) -> DispatchResult:
        """Raises KubeError if something that the event asks for may not be stored.

        Before it gives up for want of a session, it reads from the API server because the cache may be stale (with
        `reread`), and then waits `patience` seconds for an event that this one may have overtaken.
        """
        notes: list[str] = []
        taken: list[Step] = []
        conflicts, caught_up, deadline = 0, False, self._clock.monotonic() + patience
        while True:
            match step := route(event, self._config.current, self._facts(event)):
                case Create() if not caught_up:
                    await self._catch_up(step)
                    caught_up = True
                case Create() | Update():
                    if await self._write(step):
                        notes.append(step.note)
                        taken.append(step)
                    else:
                        await self._retry(step, conflicts := conflicts + 1)
                case Ignore(provisional=True) if isinstance(event, ItemEvent) and reread:
                    reread = False
                    await self._reread(event)
                case Ignore(provisional=True) if self._clock.monotonic() < deadline:
                    await asyncio.sleep(_PAUSE)
                case _:
                    break
        if isinstance(event, ItemEvent):
            await self._track(event)  # first, so that the checkout moves before the agent hears of a merge
        send = step.otherwise if isinstance(step, Ignore) else step
        if isinstance(send, Send) and await self._send(send):
            notes.append(send.note)
        for each in (*taken, step):  # last, because it waits for other starts
            await self._remember(event, each)
        if notes:
            return DispatchResult(Verdict.STORED, "; ".join(notes))
        if isinstance(step, Ignore):
            return DispatchResult(Verdict.IGNORED, step.reason, step.provisional)
        return DispatchResult(Verdict.DUPLICATE, "what it asks for is stored already")

    def _facts(self, event: Event) -> Facts:
        return self._finder.about(event, self._config.current)

    async def _catch_up(self, step: Create) -> None:
        """A session that somebody has just made by hand can have any name, so creating ours would not fail."""
        if self._clock.seconds_left(step.remember.at, _FRESH) < 0:
            await self._finder.history.refresh()
        await self._finder.sessions.catch_up()

    async def _remember(self, event: Event, step: Step) -> None:
        entry = None if isinstance(step, Send) else step.remember
        if entry and (entry.starts or entry.closes) and isinstance(event, ItemEvent):
            await self._finder.history.record(event.item, entry, at_once=event.polled)  # a poll takes one at a time

    async def _track(self, event: ItemEvent) -> None:
        written, conflicts = set[str](), 0
        while step := next((u for u in track(event, self._facts(event)) if u.session.name not in written), None):
            if await self._write(step):
                written.add(step.session.name)
            else:
                await self._retry(step, conflicts := conflicts + 1)

    async def _write(self, step: Create | Update) -> bool:
        """False if the cache was behind."""
        try:
            if isinstance(step, Create):
                reply = await self._kube.create(SESSIONS, step.body)
            else:
                unchanged = {"resourceVersion": step.session.metadata.resource_version}
                patch = step.patch | {"metadata": step.patch.get("metadata", {}) | unchanged}
                reply = await self._kube.patch(SESSIONS, step.session.name, patch)
        except KubeError as error:
            if error.status == 409 or (error.status == 404 and isinstance(step, Update)):
                return False
            raise
        self._cache(reply)
        return True

    async def _retry(self, step: Create | Update, conflicts: int) -> None:
        name = str(step.body["metadata"]["name"]) if isinstance(step, Create) else step.session.name
        if conflicts > _CONFLICTS:
            raise KubeError(409, f"{name} keeps changing, or is the name of another item's session")
        await asyncio.sleep(_PAUSE * (conflicts - 1))
        await self._refresh(name)

    async def _send(self, step: Send) -> bool:
        """False if the message exists.

        In a rush, turns come just before deadlines. A write that was cut off then would cost its connection and store
        nothing, so one that has begun is finished even if its caller gives up.
        """
        await self._turns.acquire()
        write = asyncio.create_task(self._kube.create(MESSAGES, step.body))
        write.add_done_callback(lambda _: self._turns.release())
        try:
            await asyncio.shield(write)
        except KubeError as error:
            if error.status == 409:
                return False
            raise
        return True

    async def _reread(self, event: ItemEvent) -> None:
        facts = self._facts(event)
        closes = closed_by(event, facts.audience.config)
        names = {session.name for session in [*facts.own, *facts.sharing]}
        for name in names | set(map(resource_name, [event.item, *closes])):
            await self._refresh(name)

    async def _refresh(self, name: str) -> None:
        if body := await self._kube.get(SESSIONS, name):
            self._cache(body)

    def _cache(self, body: Json) -> None:
        """Only the watch may replace an object by its successor, since it still has the old one's last changes."""
        cached = self._finder.sessions.get(body["metadata"]["name"])
        if cached is None or cached.metadata.uid == body["metadata"]["uid"]:
            self._finder.sessions.put(body)
