"""An API server in memory, and each part's unreliable connection to it."""

import asyncio
import json
from collections import defaultdict

from loopkeeper_api.runtime.kube import KubeError
from tests.support.reporting import merge_patch

_LATENCY = 0.004


class ApiServer:
    def __init__(self, clock):
        self.clock, self.version = clock, 0
        self.changes = defaultdict(list)  # by kind: version, type and body, in commit order
        self.changed = defaultdict(asyncio.Event)
        self._bodies = defaultdict(dict)

    def get(self, kind, name):
        return json.loads(self._bodies[kind].get(name, "null"))

    def list(self, kind):
        return [json.loads(text) for _, text in sorted(self._bodies[kind].items())]

    def create(self, kind, body):
        if body["metadata"]["name"] in self._bodies[kind]:
            raise KubeError(409, "it exists")
        first = {"uid": f"u{self.version}", "namespace": "agents", "creationTimestamp": self.clock.now().isoformat()}
        return self._commit(kind, "ADDED", merge_patch(body, {"metadata": first | {"generation": 1}}))

    def patch(self, kind, name, merge):
        old = self._existing(kind, name)
        new = merge_patch(old, merge)
        if new["metadata"]["uid"] != old["metadata"]["uid"]:
            raise KubeError(409, "it is another one")
        if new == old:
            return old
        new["metadata"] = new["metadata"] | {
            "generation": old["metadata"]["generation"] + (new.get("spec") != old.get("spec"))
        }
        return self._commit(kind, "MODIFIED", new)

    def set_status(self, kind, resource, fields, unchanged=False, node=None):
        old = self._existing(kind, resource.name, resource if unchanged else None)
        status = old.get("status", {})
        if old["metadata"]["uid"] != resource.metadata.uid or node not in (None, status.get("nodeName")):
            raise KubeError(422, "a test failed")
        new = old | {"status": merge_patch({}, status | fields)}
        return old if new == old else self._commit(kind, "MODIFIED", new)

    def delete(self, kind, name, unchanged=None):
        if name in self._bodies[kind]:
            self._commit(kind, "DELETED", self._existing(kind, name, unchanged))
            del self._bodies[kind][name]

    def _existing(self, kind, name, unchanged=None):
        if not (body := self.get(kind, name)):
            raise KubeError(404, "it is not there")
        if unchanged and body["metadata"]["resourceVersion"] != unchanged.metadata.resource_version:
            raise KubeError(409, "it has changed")
        return body

    def _commit(self, kind, change, body):
        self.version += 1
        text = json.dumps(body | {"metadata": body["metadata"] | {"resourceVersion": str(self.version)}})
        self._bodies[kind][body["metadata"]["name"]] = text
        self.changes[kind].append((self.version, change, text))
        self.changed.pop(kind, asyncio.Event()).set()
        return json.loads(text)


class Connection:
    """In place of `Kube`. `mishap` is awaited before and after each request, and may raise or never return."""

    def __init__(self, server, counts, mishap):
        self._server, self._counts, self._mishap = server, counts, mishap
        self._trouble = {}

    def disturb(self, kind, how, seconds):
        """The next event of this watch comes late, comes after a repeat of an old one, or is lost with the watch."""
        self._trouble[kind] = how, seconds

    def heal(self):
        self._trouble.clear()

    async def get(self, kind, name):
        return await self._request(self._server.get, kind, name)

    async def create(self, kind, body):
        return await self._request(self._server.create, kind, body)

    async def patch(self, kind, name, merge):
        return await self._request(self._server.patch, kind, name, merge)

    async def set_status(self, kind, resource, fields, unchanged=False, node=None):
        return await self._request(self._server.set_status, kind, resource, fields, unchanged, node)

    async def delete(self, kind, resource):
        return await self._request(self._server.delete, kind, resource.name, resource)

    async def pages(self, kind):
        server = self._server
        yield await self._request(
            lambda: {"metadata": {"resourceVersion": str(server.version)}, "items": server.list(kind)}
        )

    async def watch(self, kind, version):
        changes = self._server.changes[kind]
        at = sum(each[0] <= int(version) for each in changes)
        while True:
            if at == len(changes):
                await self._server.changed[kind].wait()
            how, seconds = self._trouble.pop(kind, (None, _LATENCY))
            await asyncio.sleep(seconds)
            if how == "drop":
                raise KubeError(410, "the version is too old")
            for _, change, text in changes[max(at - 3, 0) : at + 1] if how == "repeat" else [changes[at]]:
                self._counts["watch events"] += 1
                yield change, json.loads(text)
            at += 1

    async def _request(self, call, *args):
        self._counts["API requests"] += 1
        await asyncio.sleep(_LATENCY)
        await self._mishap(KubeError(0, "no answer"))
        reply = call(*args)
        await asyncio.sleep(_LATENCY)
        await self._mishap(KubeError(0, "no answer"))
        return reply
