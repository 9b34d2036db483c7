"""Makes and deletes the pods of sandboxed sessions. One session directory is reconciled at a time."""

from loopkeeper_api.lease import AgentLease
from loopkeeper_api.names import directory_name
from loopkeeper_api.profiles import settings_for
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import PODS, Kube, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.queue import WorkQueue
from loopkeeper_api.runtime.store import Change, Store
from loopkeeper_api.sandbox_config import Sandbox
from loopkeeper_api.session import Isolation, Session
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.sandboxes import manifest
from loopkeeper_operator.sandboxes.manifest import TEMPLATE, Template
from loopkeeper_operator.sandboxes.plan import ClosedNodes, Wish, time_left, wish_of
from loopkeeper_operator.scheduling.capacity import Capacity
from loopkeeper_operator.scheduling.nodes import Health, NodeHealth
from loopkeeper_operator.scheduling.pods import Pods

_RETRY_REFUSED = 10


class PodReconciler:
    def __init__(
        self,
        kube: Kube,
        *,
        pods: Pods,
        templates: Store[Template],
        sessions: Sessions,
        leases: Store[AgentLease],
        health: NodeHealth,
        capacity: Capacity,
        config: LiveConfig,
        clock: Clock,
    ) -> None:
        self._kube, self._pods, self._templates, self._sessions, self._leases = kube, pods, templates, sessions, leases
        self._health, self._capacity, self._config, self._clock = health, capacity, config, clock
        self._claimed: dict[str, str] = {}  # by directory, the uid of the pod that an agent has asked for
        self.queue = WorkQueue("pods", self.reconcile, workers=4, expected=(KubeError,))
        sessions.listeners.append(lambda _change, session, _old: self._session_changed(session))
        leases.listeners.append(self._lease_changed)
        templates.listeners.append(lambda *_: self._check_all())
        config.listeners.append(self._check_all)
        health.listeners.append(lambda _node: self._check_pods())
        pods.listeners.append(self.queue.add)
        self._check_all()

    async def reconcile(self, directory: str) -> float | None:
        session, pod = self._sessions.holder_of_directory(directory), self._pods.get(directory)
        wish, sandbox, template = self._wish(directory, session), self._sandbox(session), self._templates.get(TEMPLATE)
        if not pod:
            self._claimed.pop(directory, None)
            if not wish:
                self._pods.forget(directory)
            return await self._create(directory, session, wish, sandbox) if wish else None
        if pod.spec.node_name and self._is_gone(pod.spec.node_name):
            await self._kube.delete(PODS, pod, at_once=True)  # no kubelet will confirm it
            return None
        if pod.leaving:
            return None
        if wish and wish.asked:
            self._claimed[directory] = pod.metadata.uid
        settings = manifest.settings_digest(template, sandbox) if template else ""
        left = time_left(pod, wish, settings, self._closed_nodes(session), self._clock.now()) if wish else 0
        if left == 0:
            await self._kube.delete(PODS, pod)
        return left or None

    def _wish(self, directory: str, session: Session | None) -> Wish | None:
        asking = [lease.node for lease in self._leases.objects.values() if directory in lease.wanted_pods]
        pod = self._pods.get(directory)
        unclaimed = pod and not pod.nodes_named("In") and self._claimed.get(directory) != pod.metadata.uid
        present = [node for node in asking if not self._is_gone(node)]
        return wish_of(session, present, pod.spec.node_name if pod and unclaimed else None)

    def _closed_nodes(self, session: Session | None) -> ClosedNodes:
        with_agent = {lease.node for lease in self._leases.objects.values()}
        full = self._capacity.full_nodes(session.name if session else "")
        return ClosedNodes(full, with_agent.difference(self._health.ready_nodes()))

    def _is_gone(self, node: str) -> bool:
        return self._health.health(node) is Health.GONE

    def _sandbox(self, session: Session | None) -> Sandbox:
        """Also under `isolation: shared`: the work of a session that had a sandbox is saved in one."""
        config = self._config.current
        return config.sandbox.under(settings_for(config, session).profile.sandbox) if session else config.sandbox

    async def _create(self, directory: str, session: Session | None, wish: Wish, sandbox: Sandbox) -> float | None:
        if not (template := self._templates.get(TEMPLATE)):
            self._pods.refused(directory, f"there is no ConfigMap {TEMPLATE}; run `helm upgrade` again")
            return None
        body = manifest.manifest(template, directory, session.item if session else None, sandbox)
        if wish.node:
            manifest.hold_to(body, wish.node)
        else:
            manifest.keep_from(body, self._closed_nodes(session).all)
        try:
            self._pods.store.put(await self._kube.create(PODS, body))
        except KubeError as error:
            if error.status not in (400, 403, 404, 422):
                raise
            self._pods.refused(directory, str(error).rpartition(" is forbidden: ")[2])
            return _RETRY_REFUSED
        return None

    def _session_changed(self, session: Session) -> None:
        if self._config.current.isolation is Isolation.SANDBOX or self._pods.store.objects:
            self.queue.add(directory_name(session.item))

    def _lease_changed(self, change: Change, lease: AgentLease, old: AgentLease | None) -> None:
        before = old.wanted_pods if old and change is Change.PUT else frozenset()
        for directory in before ^ lease.wanted_pods:
            self.queue.add(directory)

    def _check_pods(self) -> None:
        for pod in self._pods.store.objects.values():
            self.queue.add(pod.directory)
        for lease in self._leases.objects.values():
            self._lease_changed(Change.PUT, lease, None)

    def _check_all(self) -> None:
        self._check_pods()
        for session in self._sessions.on_node(""):
            self._session_changed(session)
