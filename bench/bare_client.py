"""The four writes that make a session Ready, by a client that decides nothing and that nobody watches."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from loopkeeper_api.labels import API_VERSION
from loopkeeper_api.meta import Json
from tests.support.rig import SESSIONS, Rig

_NAMESPACE = "bare"  # which no operator serves
_PATH = f"/apis/{API_VERSION}/namespaces/{_NAMESPACE}/{SESSIONS}"
_WHEN_READY = ("agentPod", "conditions", "note", "phase", "stageReason")


class BareClient:
    def __init__(self, rig: Rig, ready: Json) -> None:
        """`ready` is the status of a real session."""
        rig.kubectl("create", "namespace", _NAMESPACE)
        self._api, self._numbers = rig.api, itertools.count(1)
        placed = {key: value for key, value in ready.items() if key not in ("observed", "agentPod")}
        statuses = (placed | {"phase": "Starting"}, {"observed": ready["observed"]}, {k: ready[k] for k in _WHEN_READY})
        self._patches = [[{"op": "add", "path": f"/status/{k}", "value": v} for k, v in s.items()] for s in statuses]

    def rush(self, count: int) -> float:
        """The seconds that it takes."""
        began = time.monotonic()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self._make, itertools.islice(self._numbers, count)))
        return time.monotonic() - began

    def _make(self, number: int) -> None:
        name, spec = f"octo-bare-{number}", {"workItem": f"octo/bare#{number}"}
        kind = {"apiVersion": API_VERSION, "kind": "WorkItemSession"}
        self._api.request("POST", _PATH, kind | {"metadata": {"name": name}, "spec": spec})
        for patch in self._patches:
            self._api.request("PATCH", f"{_PATH}/{name}/status", patch, "application/json-patch+json")
