"""Adds to messages and prompts what a receiver cannot know. They wait for it, and never for long."""

import asyncio
from collections.abc import Mapping

from loopkeeper_api import labels
from loopkeeper_api.config import Config
from loopkeeper_api.message import Message
from loopkeeper_api.runtime.kube import MESSAGES, SESSIONS, Kube, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.queue import WorkQueue
from loopkeeper_api.runtime.store import Change, Store
from loopkeeper_api.session import MAX_TEXT, Session
from loopkeeper_api.workitem import WorkItem
from loopkeeper_operator.intake.briefing import Briefer, Briefing, Part
from loopkeeper_operator.intake.dispatch import Dispatcher
from loopkeeper_operator.intake.facts import FactFinder
from loopkeeper_operator.intake.handling import COVERS, Handling, covered_by
from loopkeeper_operator.intake.index import current_item
from loopkeeper_operator.intake.journal import Journal
from loopkeeper_operator.intake.requests import Origin, is_held
from loopkeeper_operator.intake.source import Source
from loopkeeper_operator.intake.tracking import followed_pull

PATIENCE = 9.0  # which leaves a second for the writes
_SETTLE = 2.0  # for checks that fail together to be known
_WORKERS = 64


def wants_briefing(session: Session, config: Config) -> bool:
    """Whether a session that is placed for the first time gets its item's discussion with its prompt."""
    harness, item = config.harnesses.get(session.status.harness or ""), current_item(session)
    if not (session.running and harness and harness.messages and config.forge(item).lists(item)):
        return False
    # One that an earlier release started from the forge has had its prompt, and comes from a backup.
    unmarked = "false" if Journal.of(session).entries else "true"
    return session.metadata.annotations.get(labels.LOOK_UP, unmarked) == "true"


class Briefers:
    def __init__(self, sources: Mapping[str, Source], config: LiveConfig, finder: FactFinder) -> None:
        self._sources, self._config, self._finder = sources, config, finder

    def about(self, item: WorkItem, since: float) -> Briefer:
        config = self._config.current
        audience = self._finder.audience(config.forge(item))
        return Briefer(self._sources[item.forge], config, audience, item, since + PATIENCE)

    def may_read(self, item: WorkItem) -> bool:
        """Whoever can create a message can write its annotations, and must not read other repositories by them."""
        return self._config.current.forge(item).lists(item)


class MessageLookUps:
    """Gives the first message of a review, or of a commit's failed checks, the text of them all."""

    def __init__(self, kube: Kube, messages: Store[Message], briefers: Briefers) -> None:
        self._kube, self._messages, self._briefers = kube, messages, briefers
        self._queue = WorkQueue("look-ups", self._look_up, workers=_WORKERS, expected=(KubeError,))
        self._arrived: dict[str, float] = {}
        messages.listeners.append(self._message_changed)

    async def run(self) -> None:
        for message in list(self._messages.objects.values()):
            self._message_changed(Change.PUT, message, None)
        await self._queue.run()

    def _message_changed(self, change: Change, message: Message, _: Message | None) -> None:
        if not (look_up := Handling.of(message).look_up):
            return
        if change is Change.PUT and _waits(message):
            self._arrived.setdefault(message.name, asyncio.get_running_loop().time())
        else:
            self._arrived.pop(message.name, None)
        self._queue.add(f"{look_up} {message.spec.session}")

    async def _look_up(self, key: str) -> float | None:
        if not (waiting := self._group(key)[0]):
            return None
        first, now = waiting[0], asyncio.get_running_loop().time()
        handling, origin, arrived = Handling.of(first), Origin.of(first), self._arrived.get(first.name, now)
        if handling.commit and now < arrived + _SETTLE:
            return arrived + _SETTLE - now
        known = self._group(key)[1]
        parts = [Part(Handling.of(message).key, message.spec.text, Handling.of(message).run) for message in waiting]
        if not origin or not self._briefers.may_read(origin.place):
            briefing = Briefing(first.spec.text)
        elif handling.review:
            briefing = await self._briefers.about(origin.place, arrived).review(handling.review, parts, known)
        else:
            briefer = self._briefers.about(origin.place, arrived)
            briefing = await briefer.failed_checks(str(handling.commit), parts, known)
        annotations = {COVERS: " ".join(briefing.covers)}
        if origin and len(briefing.covers) > 1:  # a reply to a whole review belongs in none of its threads
            annotations |= origin.model_copy(update={"thread": None}).annotation()
        if len(briefing.covers) > 1 or COVERS in first.metadata.annotations:
            patch = {"metadata": {"uid": first.metadata.uid, "annotations": annotations}}
            self._messages.put(await self._kube.patch(MESSAGES, first.name, patch))
        await self._messages.set_status(first, {"text": briefing.text[:MAX_TEXT]})
        return None

    def _group(self, key: str) -> tuple[list[Message], set[str]]:
        """Those that still need a text, in order, and the keys that other messages hold."""
        look_up, _, session = key.rpartition(" ")
        known, waiting = set[str](), []
        for message in self._messages.find(session):
            handling, status = Handling.of(message), message.status
            if str(handling.review or handling.commit) != look_up:
                continue
            if status.text is not None and (status.text == "" or status.phase != "Failed"):
                known |= {handling.key, *covered_by(message)}
            elif status.released_at or status.phase == "Delivered":
                known.add(handling.key)
            elif handling.look_up and _waits(message):
                waiting.append(message)
        waiting = [message for message in waiting if Handling.of(message).key not in known]
        return sorted(waiting, key=lambda message: message.status.sequence or 0), known


def _waits(message: Message) -> bool:
    """Not before it has its number: a write would change its place in the order."""
    status = message.status
    untouched = status.text is None and not status.released_at
    return untouched and bool(status.sequence) and not message.finished and not is_held(message)


class PromptLookUps:
    """Gives each session that has status.promptPending its status.promptText."""

    def __init__(self, kube: Kube, sessions: Store[Session], briefers: Briefers, dispatcher: Dispatcher) -> None:
        self._kube, self._sessions, self._briefers, self._dispatcher = kube, sessions, briefers, dispatcher
        self._queue = WorkQueue("prompts", self._look_up, workers=_WORKERS, expected=(KubeError,))
        self._arrived: dict[str, float] = {}
        sessions.listeners.append(self._session_changed)

    async def run(self) -> None:
        for session in list(self._sessions.objects.values()):
            self._session_changed(Change.PUT, session, None)
        await self._queue.run()

    def _session_changed(self, change: Change, session: Session, _: Session | None) -> None:
        if change is Change.PUT and session.status.prompt_pending:
            self._arrived.setdefault(session.name, asyncio.get_running_loop().time())
            self._queue.add(session.name)
        else:
            self._arrived.pop(session.name, None)

    async def _look_up(self, name: str) -> None:
        if not (session := self._sessions.get(name)) or name not in self._arrived:
            return
        item, prompt, origin = current_item(session), session.spec.prompt, Origin.of(session)
        briefer = self._briefers.about(item, self._arrived[name])
        if origin:
            briefing = await briefer.context(origin.at, is_pull=followed_pull(session) == item)
            text = f"{prompt}\n\n{briefing.text}" if prompt and briefing.text else briefing.text
        else:
            briefing = await briefer.item_and_context(session.metadata.creation_timestamp)
            text = f"{briefing.text}\n\nWhoever started this session says:\n{prompt}" if prompt else briefing.text
        covers = briefing.covers
        if len(text) > MAX_TEXT:
            note = f"\n\n(Nothing more of {item} fits in this message; read it on its page.)"
            text, covers = f"{prompt or ''}{note}"[:MAX_TEXT], []
        # The webhook of a comment that raced the start may have found no session.
        for event in briefing.later:
            await self._dispatcher.dispatch(event, reread=False)
        annotations = {labels.LOOK_UP: "false", COVERS: " ".join(covers) or None}
        patch = {"metadata": {"uid": session.metadata.uid, "annotations": annotations}}
        self._sessions.put(await self._kube.patch(SESSIONS, name, patch))
        await self._sessions.set_status(session, {"promptText": text or None, "promptPending": None})
