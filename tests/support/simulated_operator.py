"""The operator's session side on a fake clock, with no cluster. The test plays the agents and the API server."""

import asyncio
import copy
import itertools

import yaml

from loopkeeper_api import labels
from loopkeeper_api.lease import AgentLease, lease_name
from loopkeeper_api.message import Message
from loopkeeper_api.meta import Condition
from loopkeeper_api.runtime.kube import CONFIG_MAPS, LEASES, MESSAGES, NODES, SESSIONS, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.store import Store
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.scheduling.nodes import Node
from loopkeeper_operator.sessions.control import SessionControl
from loopkeeper_operator.sessions.spending import Spending
from tests.support.clock import FakeClock


class _NotAnnounced:
    condition, announced, url = Condition.of("Announced", False, "Disabled"), False, None


class _Due(dict):
    """In place of the work queue."""

    def add(self, key):
        self[key] = None

    def sweep(self, keys):
        self.update(dict.fromkeys(keys))


class SimulatedOperator:
    def __init__(self, config=None, nodes=("a",)):
        self.clock, self.away, self.writes = FakeClock(), False, []
        self.bodies = {kind: {} for kind in (SESSIONS, MESSAGES, LEASES, NODES, CONFIG_MAPS)}
        self._versions, self._document = itertools.count(1), config or {}
        self.restart()
        for node in nodes:
            self.put(NODES, node, {})
            self.renew(node)

    def restart(self):
        self.config = LiveConfig(None)
        self.config.accept(yaml.safe_dump(self._document))
        self.sessions, messages = Sessions(self), Store(self, MESSAGES, Message, lambda m: [m.spec.session])
        leases, nodes = Store(self, LEASES, AgentLease), Store(self, NODES, Node)
        self._stores = {SESSIONS: self.sessions, MESSAGES: messages, LEASES: leases, NODES: nodes}
        for kind, store in self._stores.items():
            for body in self.bodies[kind].values():
                store.put(copy.deepcopy(body))
        self.spending = Spending(self, self.clock)
        asyncio.run(self.spending.load())
        control = SessionControl(
            self.sessions,
            messages,
            leases,
            nodes,
            self.spending,
            self.config,
            self,
            self.clock,
            lambda _: _NotAnnounced,
        )
        self.health, self.budget, self._reconciler = control.health, control.budget, control.reconciler
        control.queue._queue = self._due = _Due()
        self.configure(self._document)

    def settle(self):
        async def drain():
            for _ in range(100 + 20 * len(self.sessions.objects)):
                if not self._due:
                    return
                del self._due[key := next(iter(self._due))]
                await self._reconciler.reconcile(key)
            raise AssertionError(f"reconciles go on for ever: {list(self._due)}")

        asyncio.run(drain())

    def configure(self, document):
        self._document = document
        self.config.accept(yaml.safe_dump(document))
        self.settle()

    def wait(self, seconds, renewing=()):
        for _ in range(seconds // 2):
            self.clock.advance(2)
            for node in renewing:
                self.renew(node)
            asyncio.run(self.health.check())
        self.settle()

    # As users and agents

    def put(self, kind, name, body, **metadata):
        version = next(self._versions)
        first = {"name": name, "uid": f"uid-{version}", "creationTimestamp": self.clock.now().isoformat()}
        old = self.bodies[kind].get(name, {"metadata": first})
        new = old | body | {"metadata": old["metadata"] | metadata | {"resourceVersion": str(version)}}
        self.bodies[kind][name] = new
        if kind in self._stores:
            self._stores[kind].put(copy.deepcopy(new))
        return copy.deepcopy(new)

    def remove(self, kind, name):
        self._stores[kind].delete(self.bodies[kind].pop(name))
        self.settle()

    def renew(self, node, **annotations):
        spec = {"holderIdentity": f"pod-{node}", "renewTime": self.clock.now().isoformat()}
        annotations |= {labels.NODE: node, labels.READY: "true"}
        self.put(LEASES, lease_name(node), {"spec": spec}, annotations=annotations)

    def start(self, number, repo="octo/api", **spec):
        self.put(SESSIONS, f"s{number}", {"spec": {"workItem": f"{repo}#{number}", **spec}})
        self.settle()
        return self.status(number)

    def change(self, number, **spec):
        self.put(SESSIONS, f"s{number}", {"spec": self.bodies[SESSIONS][f"s{number}"]["spec"] | spec})
        self.settle()

    def report(self, number, **observed):
        status = self.bodies[SESSIONS][f"s{number}"]["status"]
        observed |= {"nodeName": status["nodeName"], "claim": status["claim"]}
        self.put(SESSIONS, f"s{number}", {"status": status | {"observed": observed}})
        self.settle()

    def idle(self, number):
        self.clock.advance(1)
        self.report(number, pane="Live", activity="Idle", idleSince=self.clock.now().isoformat())

    def status(self, number):
        return self.sessions.get(f"s{number}").status

    def having(self, field):
        return sorted(s.item.number for s in self.sessions.objects.values() if getattr(s.status, field))

    # As the API server

    async def get(self, kind, name):
        if self.away:
            raise KubeError(0, "connection refused")
        return copy.deepcopy(self.bodies[kind].get(name))

    async def set_status(self, kind, resource, fields, unchanged, node):
        self.writes.append(resource.name)
        status = self.bodies[kind][resource.name].get("status", {}) | fields
        return self.put(kind, resource.name, {"status": {k: v for k, v in status.items() if v is not None}})

    async def patch(self, kind, name, merge):
        return self.put(kind, name, merge)

    async def delete(self, kind, resource):
        self._stores[kind].delete(self.bodies[kind].pop(resource.name))

    def emit(self, session, event, message):
        pass
