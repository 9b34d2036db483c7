"""The least that a message through this API server can take: one create, its watch event, one status write."""

import http.client
import json
import time

from bench.measure import SETTLE
from loopkeeper_api.labels import API_VERSION
from tests.support.rig import MESSAGES, Rig

_NAMESPACE = "floor"  # which no operator serves


class Floor:
    def __init__(self, rig: Rig) -> None:
        rig.kubectl("create", "namespace", _NAMESPACE)
        self._api, self._path = rig.api, f"/apis/{API_VERSION}/namespaces/{_NAMESPACE}/{MESSAGES}"
        connection = http.client.HTTPSConnection(rig.api.address, context=rig.api.tls)
        connection.request("GET", f"{self._path}?watch=true", headers={"Authorization": f"Bearer {rig.api.token}"})
        self._watch = connection.getresponse()

    def trial(self, number: int) -> float:
        message = {"apiVersion": API_VERSION, "kind": "SessionMessage", "metadata": {"name": f"message-{number}"}}
        numbered = [{"op": "add", "path": "/status/sequence", "value": number}]
        began = time.monotonic()
        self._api.request("POST", self._path, message | {"spec": {"session": "none", "text": "hello"}})
        while json.loads(self._watch.readline())["type"] != "ADDED":
            pass
        self._api.request("PATCH", f"{self._path}/message-{number}/status", numbered, "application/json-patch+json")
        took = time.monotonic() - began
        time.sleep(SETTLE)
        return took
