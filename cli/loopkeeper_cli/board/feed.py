"""Resources of one kind, kept current by a watch that kubectl runs."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Generic, TypeVar
from urllib.parse import urlencode

from loopkeeper_api.meta import Json, Resource
from loopkeeper_cli.failure import Failure
from loopkeeper_cli.plugin import sessions
from loopkeeper_cli.plugin.kubectl import Kubectl

R = TypeVar("R", bound=Resource)

_WATCH_LASTS = 20  # the server ends each watch, so one that lasts longer has frozen
_WATCH_PATIENCE, _LIST_PATIENCE = 30, 70
_RETRY = 1.0


class Feed(Generic[R]):
    def __init__(self, kubectl: Kubectl, plural: str, model: type[R], selector: str = "") -> None:
        self.objects: dict[str, R] = {}
        self.problem: str | None = None  # why `objects` may be out of date
        self._kubectl, self._plural, self._model, self._selector = kubectl, plural, model, selector
        self._version = ""
        self._listeners: set[asyncio.Event] = set()

    @contextlib.contextmanager
    def telling(self, changed: asyncio.Event) -> Iterator[None]:
        self._listeners.add(changed)
        try:
            yield
        finally:
            self._listeners.discard(changed)

    def tell(self) -> None:
        for listener in self._listeners:
            listener.set()

    async def wait(self, condition: Callable[[], object], seconds: float) -> None:
        """Returns also if the time runs out."""
        with self.telling(changed := asyncio.Event()), contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    await changed.wait()
                    changed.clear()

    async def load(self) -> None:
        async with self._get({}, _LIST_PATIENCE) as output:
            document = await output.read()
        listed = json.loads(document)
        self.objects = {each.name: each for each in sessions.readable(self._model, listed["items"])}
        self._version, self.problem = listed["metadata"]["resourceVersion"], None
        self.tell()

    async def follow(self) -> None:
        while True:
            try:
                if not self._version:
                    await self.load()
                await self._watch()
            except Failure as failure:
                self._version, self.problem = "", str(failure).partition("; ")[0]
                self.tell()
                await asyncio.sleep(_RETRY)

    @contextlib.asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self.follow())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _watch(self) -> None:
        query = {"watch": 1, "resourceVersion": self._version, "allowWatchBookmarks": 1, "timeoutSeconds": _WATCH_LASTS}
        async with self._get(query, _WATCH_PATIENCE) as output:
            async for line in output:
                if line.endswith(b"\n"):
                    self._apply(json.loads(line))
        await asyncio.sleep(0.05)  # a server that is shutting down ends each watch at once

    def _apply(self, change: Json) -> None:
        kind, body = change["type"], change["object"]
        if kind == "ERROR":  # as a rule, our version is too old
            self._version = ""
            return
        self._version = body["metadata"]["resourceVersion"]
        if kind != "BOOKMARK":
            self.objects.pop(body["metadata"]["name"], None)
            self.objects |= {each.name: each for each in sessions.readable(self._model, [body] * (kind != "DELETED"))}
            self.tell()

    @contextlib.asynccontextmanager
    async def _get(self, query: Json, patience: float) -> AsyncIterator[asyncio.StreamReader]:
        kubectl, pipe = self._kubectl, asyncio.subprocess.PIPE
        path = f"{kubectl.path(self._plural)}?{urlencode(query | {'fieldSelector': self._selector})}"
        argv = kubectl.argv("get", "--raw", path)
        process = await asyncio.create_subprocess_exec(*argv, stdout=pipe, stderr=pipe, limit=2**23)
        assert process.stdout and process.stderr
        try:
            async with asyncio.timeout(patience):
                yield process.stdout
                if await process.wait():
                    raise kubectl.failure(await process.stderr.read())
        except TimeoutError:
            raise Failure(f"the cluster at {kubectl.server} does not answer") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
