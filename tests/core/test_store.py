import asyncio

from loopkeeper_api.message import Message
from loopkeeper_api.runtime import kube as client
from loopkeeper_api.runtime.kube import MESSAGES, Kube, KubeError
from loopkeeper_api.runtime.store import Store


def test_list_of_several_pages_is_whole_and_can_be_counted(rig, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", rig.env["KUBECONFIG"])
    monkeypatch.setenv("LOOPKEEPER_NAMESPACE", "default")
    monkeypatch.setattr(client, "_PAGE", 3)
    names = sorted(rig.send("none", "x") for _ in range(10))

    async def read():
        async with Kube.connect() as kube:
            pages = [[body["metadata"]["name"] for body in page["items"]] async for page in kube.pages(MESSAGES)]
            return pages, await kube.count(MESSAGES)

    assert asyncio.run(read()) == ([names[:3], names[3:6], names[6:9], names[9:]], 10)


def test_list_that_takes_longer_than_its_timeout_gets_more_time_until_it_succeeds(rig, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", rig.env["KUBECONFIG"])
    monkeypatch.setenv("LOOPKEEPER_NAMESPACE", "default")
    names = {rig.send("none", "x" * 100_000) for _ in range(20)}

    async def attempts():
        async with Kube.connect() as kube:
            kube._list_patience[MESSAGES] = 1e-5
            store = Store(kube, MESSAGES, Message)
            for attempt in range(1, 30):
                try:
                    await store.relist()
                except KubeError:
                    continue
                assert store.objects.keys() == names
                return attempt
            return 0

    assert asyncio.run(attempts()) > 1
