"""The real Reporter on a clock that the test moves, with the resources and the forge in memory.

It is for what takes too long on real parts: hours of pacing, and a kill before and after every single write.
"""

import asyncio
import copy
import functools
import itertools
from datetime import timedelta
from types import SimpleNamespace

from loopkeeper_api.config import parse_config
from loopkeeper_api.message import Message
from loopkeeper_api.runtime.kube import MESSAGES, SESSIONS, KubeError
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Session
from loopkeeper_operator.intake import requests
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.intake.requests import Origin, Request
from loopkeeper_operator.reports.forge import Comment, Limits, Place, Posted
from loopkeeper_operator.reports.outbox import Outbox
from loopkeeper_operator.reports.reporter import Reporter
from loopkeeper_operator.sessions.stage import standing
from tests.support.clock import FakeClock

READY = {"type": "Ready", "status": "True", "reason": "Running"}


def merge_patch(base, patch):
    if not isinstance(patch, dict):
        return patch
    base = base if isinstance(base, dict) else {}
    merged = base | {key: merge_patch(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None}


class World:
    """It is the forge and the API server at once. A session's name is `s` and its item's number."""

    name, provider, timeout, limits = "GitHub", "github", 10, Limits(80, 500)

    def __init__(self, config="{}", label=""):
        self.clock, self.needs_input_label = FakeClock(), label
        self.config = SimpleNamespace(current=parse_config(config))
        self.stored = {SESSIONS: {}, MESSAGES: {}}
        self.posts = []  # each with place, comment and kind
        self.writes = []  # time, verb and kind
        self.labels, self.events = set(), []
        self.reads = self.steps = 0
        self.kill_at = None  # the operator dies at this step; a write has one before it and one after it
        self.refusal = None  # raised by each write to the forge
        self._ids, self._stores, self._task = itertools.count(1), {}, None

    # The operator

    def start(self):
        sessions, messages = Sessions(self), Store(self, MESSAGES, Message, lambda message: [message.spec.session])
        self._stores, self._dead = {SESSIONS: sessions, MESSAGES: messages}, False
        for kind, store in self._stores.items():
            for body in self.stored[kind].values():
                store.put(copy.deepcopy(body))
        self._outbox = Outbox(self, self.clock)
        self.reporter = Reporter([self._outbox], self, sessions, messages, self.config, self)
        self._task = asyncio.create_task(self.reporter.run())

    async def stop(self):
        self._dead, self._stores = True, {}
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    async def run(self, seconds=30, tick=0.5):
        end = self.clock.seconds + seconds
        while self.clock.seconds < end:
            for _ in range(12):
                await asyncio.sleep(0)
            if self._dead:
                await self.stop()
                self.start()
                continue
            while (wait := self._outbox.start_due()) is not None and self._outbox._running and not self._dead:
                await asyncio.sleep(0)
            self.clock.advance(min(max(wait, tick), max(end - self.clock.seconds, tick), 60) if self._rests else tick)

    @property
    def _rests(self):
        return not self._dead and not any(queue._due or queue._running for queue in self.reporter._queues)

    async def _step(self):
        self.steps += 1
        if self._dead or self.steps == self.kill_at:
            self._dead = True
            await asyncio.Future()

    # What agents and people do

    def add_session(self, number, asker="alice", runner="tmux", placed=True, **status):
        notes = self.origin(number, asker).annotation() if asker else {}
        status = {"conditions": [READY], "phase": "Running", "harness": "claude", "runner": runner} | status
        if placed:
            terminal = {"agentPod": "pod", "tmuxSession": f"loop-{number}"} if runner == "tmux" else {}
            seen = {"nodeName": "node", "claim": 1, "generation": 0, "pane": "Live", "activity": "Idle"}
            status = {"nodeName": "node", "claim": 1, "observed": seen} | terminal | status
        metadata = {"name": f"s{number}", "annotations": notes}
        self._create(SESSIONS, {"metadata": metadata, "spec": {"workItem": f"o/r#{number}"}, "status": status})

    def change(self, number, patch=None, **observed):
        """And derive the stage, as the operator's session reconciler does."""
        patch = patch or {}
        body = merge_patch(self.stored[SESSIONS][f"s{number}"], patch)
        body = merge_patch(body, {"status": {"observed": observed}} if observed else {})
        now = standing(Session.model_validate(body), [], self.clock.now())
        derived = {"stage": now.stage, "stageReason": now.reason, "note": now.note}
        self._store(SESSIONS, merge_patch(body, {"status": derived}))

    def delete(self, number):
        self._stores[SESSIONS].delete(self.stored[SESSIONS].pop(f"s{number}"))

    def ask(self, number, id, kind="Permission", text="run `npm test`", options=()):
        question = {"id": id, "kind": kind, "text": text, "options": list(options), "askedAt": self.stamp()}
        self.change(number, question=question, activity="NeedsInput")

    def say(self, number, by="alice", command=None, argument="", place=None, thread=None, ago=0, held=False):
        """A comment, stored as intake stores it. Returns its message's name."""
        origin = self.origin(place or number, by, thread, ago)
        name = f"m{origin.comment}"
        body = {"metadata": {"name": name, "annotations": origin.annotation()}, "spec": {"session": f"s{number}"}}
        body["spec"]["text"] = "words"
        if held or command is not None:
            body = requests.held(body, Request(command=command, argument=argument, deliver=command is None))
        self._create(MESSAGES, body)
        return name

    def settle(self, name, **status):
        status = {"phase": "Delivered", "releasedAt": self.stamp(), "sequence": next(self._ids)} | status
        self._store(MESSAGES, merge_patch(self.stored[MESSAGES][name], {"status": status}))

    def agent_comments(self, number):
        posted = Posted(id=next(self._ids), url="", at=self.clock.now())
        place = Place(self.origin(number, None).place)
        self.posts.append(SimpleNamespace(place=place, kind="own", comment=Comment(posted, "Done.", False, True)))

    def origin(self, number, by, thread=None, ago=0):
        at = self.clock.now() - timedelta(seconds=ago)
        return Origin(item=f"github:o/r#{number}", at=at, author=by, comment=next(self._ids), thread=thread)

    def stamp(self, ago=0):
        return (self.clock.now() - timedelta(seconds=ago)).isoformat()

    # What came of it

    def said(self, kind):
        return [post.comment.body for post in self.posts if post.kind == kind]

    def answers(self):
        specs = (message["spec"] for message in self.stored[MESSAGES].values())
        return [(spec["answers"], spec["text"]) for spec in specs if "answers" in spec]

    def session(self, number):
        return Session.model_validate(self.stored[SESSIONS][f"s{number}"])

    def message(self, name):
        return Message.model_validate(self.stored[MESSAGES][name])

    # As the API server

    def _create(self, kind, body):
        fresh = {"uid": f"u{next(self._ids)}", "namespace": "agents", "creationTimestamp": self.stamp()}
        return self._store(kind, merge_patch(body, {"metadata": fresh}))

    def _store(self, kind, body):
        body = self.stored[kind][body["metadata"]["name"]] = copy.deepcopy(body)
        body["metadata"]["resourceVersion"] = str(next(self._ids))
        if store := self._stores.get(kind):
            store.put(copy.deepcopy(body))
        return copy.deepcopy(body)

    async def get(self, kind, name):
        return copy.deepcopy(self.stored[kind].get(name))

    async def create(self, kind, body):
        await self._step()
        if body["metadata"]["name"] in self.stored[kind]:
            raise KubeError(409, "exists")
        reply = self._create(kind, body)
        await self._step()
        return reply

    async def patch(self, kind, name, merge):
        await self._step()
        reply = self._store(kind, merge_patch(self.stored[kind][name], merge))
        await self._step()
        return reply

    async def set_status(self, kind, resource, fields, **_):
        return await self.patch(kind, resource.name, {"status": fields})

    def emit(self, session, event, message, warning=False):
        self.events.append((event, message))

    # As the forge

    def obstacle(self, item):
        return None

    def hears(self, item):
        return True

    def can_react(self, comment):
        return True

    async def comments(self, place, since):
        self.reads += 1
        for post in list(self.posts):
            if post.place in (place, Place(place.item)) and (since is None or post.comment.posted.at >= since):
                yield post.comment

    async def _write(self, verb, kind):
        await self._step()
        if self.refusal:
            raise self.refusal
        self.writes.append((self.clock.seconds, verb, kind))

    async def comment(self, place, body):
        kind = body.rpartition("<!-- loopkeeper:")[2].split()[0]
        await self._write("post", kind)
        posted = Posted(id=(id := next(self._ids)), url=f"https://forge.example/{id}", at=self.clock.now())
        self.posts.append(SimpleNamespace(place=place, kind=kind, comment=Comment(posted, body, True, False)))
        await self._step()
        return posted

    async def read(self, item, id):
        self.reads += 1
        return next(post.comment.body for post in self.posts if post.comment.posted.id == id)

    async def edit(self, item, id, body):
        post = next(post for post in self.posts if post.comment.posted.id == id)
        await self._write("edit", post.kind)
        post.comment = Comment(post.comment.posted, body, True, False)
        await self._step()

    async def label(self, item, name, *, on):
        await self._write("label", name)
        (self.labels.add if on else self.labels.discard)(item.number)
        await self._step()


def story(test):
    """Lets pytest run a coroutine function."""

    def run(*args, **options):
        asyncio.run(test(*args, **options))

    return functools.wraps(test)(run)
