"""The operator's watch of sessions, against the real API server."""

import asyncio

import pytest

from loopkeeper_api.runtime.kube import Kube
from loopkeeper_api.runtime.program import until_one_ends
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.sessions.watch import watch_sessions
from tests.support.echo import Echo, alive
from tests.support.rig import SESSIONS
from tests.support.waiting import until


@pytest.mark.parametrize("gap", ["before kopf's first list", "during a 410"])
def test_a_deletion_that_kopf_misses_is_seen_at_once(rig, repo, monkeypatch, gap):
    monkeypatch.setenv("KUBECONFIG", rig.env["KUBECONFIG"])
    monkeypatch.setenv("LOOPKEEPER_NAMESPACE", "default")
    name, deleted = rig.apply(f"{repo}#1", state="killed"), asyncio.Event()

    async def miss_it(request, send):
        due = request.url.name == SESSIONS and ("watch" in request.url.query or gap != "during a 410")
        if due and not deleted.is_set():
            rig.api.delete(SESSIONS, name)
            deleted.set()
            if "watch" in request.url.query:
                request.url = request.url.update_query(resourceVersion="1")
        return await send(request)

    async def watch():
        async with Kube.connect() as kube, asyncio.timeout(60):
            new_session, sessions = kube.new_http_session, Sessions(kube)
            kube.new_http_session = lambda *more: new_session(miss_it, *more)

            async def forgotten():
                await deleted.wait()
                while sessions.get(name):
                    await asyncio.sleep(0.01)

            await until_one_ends(watch_sessions(kube, sessions, asyncio.Event()), forgotten())
            assert sessions.synced.is_set() and not sessions.objects

    asyncio.run(watch())


def test_a_session_and_a_lease_that_cannot_be_parsed_stop_no_program(rig, item):
    pid, programs = item.start().pid, ("operator", "receiver", "node-agent")
    pids = [rig.pid(program) for program in programs]
    rig.api.patch(SESSIONS, item.name, {"status": {"closedAt": "0000-01-01T00:00:00Z"}}, "status")
    labels, annotations = {"loopkeeper.dev/component": "node-agent"}, {"loopkeeper.dev/active": "{"}
    rig.api.create("leases", {"metadata": {"name": "bad", "labels": labels, "annotations": annotations}})

    def reported(program):
        return {line["resource"] for line in rig.log(program) if line.get("event") == "resource.unreadable"}

    until(lambda: [reported(p) for p in programs] == [{item.name, "bad"}, {item.name}, {item.name}], "the reports")
    Echo(rig, item.ref + "0").start()
    assert alive(pid) and [rig.pid(program) for program in programs] == pids
    listed, doctor = rig.loop("list"), rig.loop("doctor", check=False).stdout
    assert item.ref + "0" in listed.stdout and f"{item.name} cannot be read: status.closedAt" in listed.stderr
    assert f"{item.name} cannot be read" in doctor and "bad cannot be read" in doctor
