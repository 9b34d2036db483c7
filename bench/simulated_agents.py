"""Simulated node agents: each holds a Lease and reports its sessions as live. There is no tmux and no harness.

One watch serves them all, so the API server has less to send than real agents would ask of it.
"""

import asyncio
import json
import sys
from collections import defaultdict
from datetime import UTC, datetime

from loopkeeper_api import labels, names, workitem
from loopkeeper_api.lease import lease_name, short_id
from loopkeeper_api.meta import Json, Resource
from loopkeeper_api.runtime.kube import LEASES, NODES, SESSIONS, Kube, KubeError
from loopkeeper_api.runtime.queue import WorkQueue
from loopkeeper_api.runtime.store import Change, Store

_RENEW_EVERY = 10


class _Session(Resource):
    spec: Json
    status: Json


async def simulate(count: int) -> None:
    async with Kube.connect() as kube, asyncio.TaskGroup() as tasks:
        sessions = Store(kube, SESSIONS, _Session, fieldSelector="status.nodeName!=,status.nodeName!=local")
        held = defaultdict[str, dict[str, list[str]]](dict)

        async def report(name: str) -> None:
            if (session := sessions.get(name)) and "observed" not in session.status:
                placed = {key: session.status[key] for key in ("nodeName", "claim")}
                observed = placed | {"generation": session.metadata.generation, "pane": "Live"}
                await sessions.set_status(session, {"observed": observed})

        def changed(change: Change, session: _Session, old: _Session | None) -> None:
            if old and change is Change.PUT:
                return
            key = short_id(names.directory_name(workitem.parse(session.spec["workItem"])))
            if change is Change.PUT:
                held[session.status["nodeName"]][key] = [session.name, session.status["tmuxSession"]]
                queue.add(session.name)
            else:
                held[session.status["nodeName"]].pop(key, None)

        def lease(node: str) -> Json:
            holds = {labels.ACTIVE: json.dumps(held[node]), labels.STORED: " ".join(held[node])}
            return {
                "metadata": {
                    "name": lease_name(node),
                    "labels": {labels.COMPONENT: "node-agent"},
                    "annotations": {labels.NODE: node, labels.READY: "true"} | holds,
                },
                "spec": {"holderIdentity": node, "renewTime": datetime.now(UTC).isoformat(timespec="microseconds")},
            }

        queue = WorkQueue("reports", report, workers=8, expected=(KubeError,))
        sessions.listeners.append(changed)
        nodes = [f"simulated-{number}" for number in range(count)]
        for node in nodes:
            await kube.create(NODES, {"metadata": {"name": node}})
            await kube.create(LEASES, lease(node))
        tasks.create_task(sessions.follow())
        tasks.create_task(queue.run())
        while True:
            for node in nodes:
                await asyncio.gather(
                    kube.patch(LEASES, lease_name(node), lease(node)), asyncio.sleep(_RENEW_EVERY / count)
                )


if __name__ == "__main__":
    asyncio.run(simulate(int(sys.argv[1])))
