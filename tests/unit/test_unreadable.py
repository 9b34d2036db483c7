"""One resource that cannot be parsed is reported and passed over, and is not taken for deleted."""

import asyncio

import pytest
from structlog.testing import capture_logs

from loopkeeper_api import labels
from loopkeeper_api.lease import AgentLease
from loopkeeper_api.runtime.kube import LEASES, KubeError
from loopkeeper_api.runtime.store import Store
from loopkeeper_operator.intake.index import Sessions


class Server:
    def __init__(self, *bodies):
        self.bodies = list(bodies)

    async def pages(self, kind):
        yield {"metadata": {"resourceVersion": "99"}, "items": self.bodies}

    async def get(self, kind, name):
        return next(body for body in self.bodies if body["metadata"]["name"] == name)


def session(name, version, **spec):
    metadata = {"name": name, "uid": name, "resourceVersion": str(version)}
    return {"metadata": metadata, "spec": {"workItem": "octo/repo#1", **spec}}


@pytest.mark.parametrize("fault", [{"state": "secret"}, {"workItem": "secret"}, {"linkedItems": ["secret"]}])
def test_the_last_good_version_stays_and_the_others_are_read(fault):
    server = Server(session("old", 2, **fault), session("new", 3, **fault), session("good", 4))
    store, changes = Sessions(server), []
    store.put(session("old", 1))
    store.listeners.append(lambda change, resource, _: changes.append((change.name, resource.name)))
    with capture_logs() as logged:
        asyncio.run(store.relist())
        asyncio.run(store.relist())
    assert changes == [("PUT", "good")] and store.get("old").version == 1
    assert [line["resource"] for line in logged] == list(store.unreadable) == ["old", "new"]
    assert "secret" not in str(logged)

    server.bodies[:2] = [session("old", 5)]
    asyncio.run(store.relist())
    assert store.get("old").version == 5 and not store.unreadable


@pytest.mark.parametrize("active", ["{", "[]", '{"a": 1}', '{"a": ["one"]}', '{"a": ["one", {}]}'])
def test_a_lease_with_a_bad_annotation_is_not_read_as_absent(active):
    body = {"metadata": {"name": "l", "uid": "l", "resourceVersion": "1", "annotations": {labels.ACTIVE: active}}}
    store = Store(Server(body), LEASES, AgentLease)
    store.put(body)
    assert not store.objects and "l" in store.unreadable
    with pytest.raises(KubeError, match=labels.ACTIVE):
        asyncio.run(store.read("l"))
    store.delete(body)
    assert not store.unreadable
