"""A cache of one kind of resource, kept current by a watch."""

import asyncio
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Mapping
from enum import Enum, auto
from typing import Generic, TypeVar

import structlog
from prometheus_client import Gauge

from loopkeeper_api.meta import Json, Resource, why_unreadable
from loopkeeper_api.runtime.kube import Kind, Kube, KubeError

R = TypeVar("R", bound=Resource)

_TOMBSTONES = 2000
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

log = structlog.get_logger()

UNREADABLE = Gauge("loopkeeper_unreadable_resources", "Resources that cannot be parsed, and are passed over.", ["kind"])


class Change(Enum):
    PUT = auto()
    DELETED = auto()  # seen to be deleted, or to leave the selector
    MISSING = auto()  # merely not in a new list


class Store(Generic[R]):
    """Holds the newest version of each object. Listeners get (change, object, previous version).

    A version that cannot be parsed or indexed is passed over: the last good one stays, if there was one.
    """

    def __init__(
        self,
        kube: Kube,
        kind: Kind,
        model: type[R],
        index: Callable[[R], Iterable[str]] = lambda _: (),
        **selectors: str,
    ) -> None:
        self.objects: dict[str, R] = {}
        self.unreadable: dict[str, Resource] = {}  # these exist, whether or not they are in `objects`
        self.synced = asyncio.Event()  # set once the first list is in
        self.listeners: list[Callable[[Change, R, R | None], None]] = []
        self.reconnected = asyncio.Event()  # set each time a list succeeds after an error
        self._kube, self._kind, self._model, self._selectors = kube, kind, model, selectors
        self._index = index
        self._indexed: defaultdict[str, dict[str, R]] = defaultdict(dict)
        self._gone: OrderedDict[str, int] = OrderedDict()  # uid to the version at which it went

    def get(self, name: str) -> R | None:
        return self.objects.get(name)

    def find(self, key: str) -> list[R]:
        """The objects that the index gives this key."""
        return list(self._indexed.get(key, {}).values())

    async def read(self, name: str) -> R | None:
        """The object as the API server has it now. The cache is left alone."""
        body = await self._kube.get(self._kind, name)
        try:
            return self._model.model_validate(body) if body else None
        except ValueError as error:
            raise KubeError(422, f"{self._kind.kind} {name} cannot be read: {why_unreadable(error)}") from None

    async def delete_on_server(self, resource: R) -> None:
        """Unless it has changed since it was read. The cache hears of it from the watch."""
        await self._kube.delete(self._kind, resource)

    async def set_status(
        self, resource: R, fields: Mapping[str, object], *, unchanged: bool = False, node: str | None = None
    ) -> None:
        """Write, and cache the reply, so that the next decision sees this one."""
        reply = await self._kube.set_status(self._kind, resource, fields, unchanged=unchanged, node=node)
        if resource.name in self.objects:
            self.put(reply)

    def put(self, body: Json) -> None:
        meta = body["metadata"]
        version, old = int(meta["resourceVersion"]), self.objects.get(meta["name"])
        if version <= self._gone.get(meta["uid"], 0):
            return
        if old and version <= old.version:
            return
        if (bad := self.unreadable.get(meta["name"])) and bad.metadata.uid == meta["uid"] and version <= bad.version:
            return
        meta.get("annotations", {}).pop(_LAST_APPLIED, None)
        if old and old.metadata.uid != meta["uid"]:
            self._remove(old, Change.MISSING, old.version)
            old = None
        try:
            new = self._model.model_validate(body)
            keys = list(self._index(new))
        except ValueError as error:
            log.error("resource.unreadable", kind=self._kind.kind, resource=meta["name"], error=why_unreadable(error))
            self._set_unreadable(meta["name"], Resource.model_validate({"metadata": meta}))
            return
        self._set_unreadable(new.name, None)
        if old:
            self._unindex(old)
        self.objects[new.name] = new
        for key in keys:
            self._indexed[key][new.name] = new
        for listener in self.listeners:
            listener(Change.PUT, new, old)

    def delete(self, body: Json) -> None:
        meta = body["metadata"]
        if (bad := self.unreadable.get(meta["name"])) and bad.metadata.uid == meta["uid"]:
            self._set_unreadable(bad.name, None)
        if (old := self.objects.get(meta["name"])) and old.metadata.uid == meta["uid"]:
            self._remove(old, Change.DELETED, max(old.version, int(meta["resourceVersion"])))

    async def relist(self) -> str:
        """Bring the cache in line with a fresh list, and return the version to watch from."""
        absent, unreadable = dict(self.objects), dict(self.unreadable)
        bodies, version = [], ""
        async for page in self._kube.pages(self._kind, **self._selectors):
            version = page["metadata"]["resourceVersion"]
            for body in page["items"]:
                body["metadata"].pop("managedFields", None)
                cached = absent.pop(body["metadata"]["name"], None)
                bad = unreadable.get(body["metadata"]["name"])
                if bad and bad.metadata.resource_version == body["metadata"]["resourceVersion"]:
                    del unreadable[bad.name]
                elif not (cached or bad or self.synced.is_set() or self.listeners):
                    self.put(body)  # nobody reads it yet, and a body takes more memory than its model
                elif not cached or cached.metadata.resource_version != body["metadata"]["resourceVersion"]:
                    bodies.append((body, cached))
        # No waiting from here on: whoever reads the cache sees all of the list or none of it.
        for name, bad in unreadable.items():  # deleted or changed
            if self.unreadable.get(name) is bad:
                self._set_unreadable(name, None)
        for body, cached in bodies:
            went_back = cached and cached.version > int(body["metadata"]["resourceVersion"])
            if cached and went_back and self.objects.get(cached.name) is cached:
                self._remove(cached, Change.MISSING, 0)  # etcd was restored or replaced
            self.put(body)
        for name, cached in absent.items():
            if self.objects.get(name) is cached:
                self._remove(cached, Change.MISSING, 0 if cached.version > int(version) else cached.version)
        self.synced.set()
        return version

    async def refresh(self) -> str:
        """`relist`, until it succeeds."""
        while True:
            try:
                return await self.relist()
            except KubeError as error:
                log.warning("watch.failed", kind=self._kind.kind, error=str(error))
                await asyncio.sleep(1)

    async def follow(self) -> None:
        """List, then watch from that version, and list again after any error."""
        delay, failed = 0.1, False
        while True:
            try:
                version = await self.relist()
                if failed:
                    self.reconnected.set()
                while True:
                    async for change, body in self._kube.watch(self._kind, version, **self._selectors):
                        version = body["metadata"]["resourceVersion"]
                        if change == "DELETED":
                            self.delete(body)
                        elif change != "BOOKMARK":
                            self.put(body)
                    delay = 0.1
            except KubeError as error:
                if failed := error.status != 410:  # which only means that the version is too old
                    log.warning("watch.failed", kind=self._kind.kind, error=str(error))
                await asyncio.sleep(delay)
                delay = min(delay * 2, 3)

    def _remove(self, old: R, change: Change, version: int) -> None:
        self._gone[old.metadata.uid] = version
        if len(self._gone) > _TOMBSTONES:
            self._gone.popitem(last=False)
        self._unindex(old)
        for listener in self.listeners:
            listener(change, old, old)

    def _unindex(self, old: R) -> None:
        del self.objects[old.name]
        for key in set(self._index(old)):
            del self._indexed[key][old.name]
            if not self._indexed[key]:
                del self._indexed[key]

    def _set_unreadable(self, name: str, resource: Resource | None) -> None:
        if resource:
            self.unreadable[name] = resource
        elif not self.unreadable.pop(name, None):
            return
        UNREADABLE.labels(self._kind.kind).set(len(self.unreadable))
