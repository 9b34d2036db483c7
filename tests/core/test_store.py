import asyncio

from loopkeeper_api.message import Message
from loopkeeper_api.runtime.kube import MESSAGES, Kube, KubeError
from loopkeeper_api.runtime.store import Store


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
