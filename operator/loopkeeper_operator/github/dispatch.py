"""Carries out what routing decides. A cache that is up to date makes that one write and no read."""

import asyncio
from dataclasses import dataclass
from enum import StrEnum

from loopkeeper_api.meta import Json
from loopkeeper_api.names import resource_name
from loopkeeper_api.quantities import NEVER
from loopkeeper_api.runtime.kube import MESSAGES, SESSIONS, Kube, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_operator.github import position
from loopkeeper_operator.github.directory import Directory, closed_by
from loopkeeper_operator.github.events import Event, ItemEvent
from loopkeeper_operator.github.routing import may_start, route
from loopkeeper_operator.github.starts import Starts
from loopkeeper_operator.github.steps import Create, Done, Ignore, Send, Update

_CONFLICTS = 25
_PAUSE = 0.02
_WRITES_AT_ONCE = 32


class Verdict(StrEnum):
    STORED = "stored"
    DUPLICATE = "duplicate"
    IGNORED = "ignored"


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    detail: str
    provisional: bool = False


class Dispatcher:
    def __init__(self, kube: Kube, config: LiveConfig, directory: Directory) -> None:
        self._kube, self._config, self._directory = kube, config, directory
        self._starts = Starts(kube)
        self._turns = asyncio.Semaphore(_WRITES_AT_ONCE)

    async def dispatch(self, event: Event, *, patience: float = 0, doubt: bool = True) -> Outcome:
        """Raises KubeError if something that the event asks for may not be stored.

        Before it gives up for want of a running session, it doubts the cache, and then waits `patience` seconds for
        an event that this one may have overtaken.
        """
        notes: list[str] = []
        conflicts, clock = 0, asyncio.get_running_loop().time
        deadline = clock() + patience
        if isinstance(event, ItemEvent) and event.polled and may_start(event):
            for start in await self._starts.of(event.item):
                self._directory.remember(event.item, start)
        while True:
            config = self._config.current
            match step := route(event, config, self._directory.facts(event, config.github)):
                case Create() | Update():
                    if await self._write(step):
                        notes.append(step.note)
                        continue
                    if (conflicts := conflicts + 1) > _CONFLICTS:
                        raise KubeError(409, f"{_name(step)} keeps changing, or is the name of another item's session")
                    await asyncio.sleep(_PAUSE * (conflicts - 1))
                    await self._refresh(_name(step))
                    continue
                case Send():
                    if await self._send(step):
                        notes.append(step.note)
                case Ignore(provisional=True) if isinstance(event, ItemEvent) and doubt:
                    doubt = False
                    await self._refresh_all(event)
                    continue
                case Ignore(provisional=True) if clock() < deadline:
                    await asyncio.sleep(_PAUSE)
                    continue
                case Ignore():
                    if step.remember and isinstance(event, ItemEvent):
                        self._directory.remember(event.item, step.remember)
                    if not notes:
                        return Outcome(Verdict.IGNORED, step.reason, step.provisional)
                case Done():
                    pass
            if notes:
                return Outcome(Verdict.STORED, "; ".join(notes))
            return Outcome(Verdict.DUPLICATE, "what it asks for is stored already")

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
        if isinstance(step, Create) and self._config.current.github.poll_interval != NEVER:
            await self._starts.note(step.item, step.start)
        return True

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

    async def _refresh_all(self, event: ItemEvent) -> None:
        github = self._config.current.github
        facts, closes = self._directory.facts(event, github), closed_by(event, github)
        names = {session.name for session in [*facts.own, *facts.sharing]}
        for name in names | set(map(resource_name, [event.item, *closes])):
            await self._refresh(name)
        if closes:
            self._directory.account = await position.read_account(self._kube) or self._directory.account

    async def _refresh(self, name: str) -> None:
        if body := await self._kube.get(SESSIONS, name):
            self._cache(body)

    def _cache(self, body: Json) -> None:
        """Only the watch may replace an object by its successor, since it still has the old one's last changes."""
        cached = self._directory.sessions.get(body["metadata"]["name"])
        if cached is None or cached.metadata.uid == body["metadata"]["uid"]:
            self._directory.sessions.put(body)


def _name(step: Create | Update) -> str:
    return str(step.body["metadata"]["name"]) if isinstance(step, Create) else step.session.name
