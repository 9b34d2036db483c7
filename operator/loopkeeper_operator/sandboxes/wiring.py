"""The parts that look after sandbox pods, wired up."""

import asyncio
from collections.abc import Callable
from typing import Any

from loopkeeper_api import sandbox_pods
from loopkeeper_api.lease import AgentLease
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.kube import CONFIG_MAPS, PODS, Kube
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Cause
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.sandboxes.manifest import TEMPLATE, Template
from loopkeeper_operator.sandboxes.reconciler import PodReconciler
from loopkeeper_operator.scheduling.capacity import Capacity
from loopkeeper_operator.scheduling.nodes import NodeHealth
from loopkeeper_operator.scheduling.pod import SELECTOR, Pod
from loopkeeper_operator.scheduling.pods import Pods


class SandboxPods:
    """In embedded mode it watches and does nothing, and `pods` is None."""

    def __init__(
        self, kube: Kube, sessions: Sessions, leases: Store[AgentLease], config: LiveConfig, clock: Clock
    ) -> None:
        self._kube, self._sessions, self._leases, self._config, self._clock = kube, sessions, leases, config, clock
        self._templates = Store(kube, CONFIG_MAPS, Template, fieldSelector=f"metadata.name={TEMPLATE}")
        self.pods = Pods(Store(kube, PODS, Pod, labelSelector=SELECTOR), clock) if sandbox_pods.enabled() else None
        self.stores: list[Store[Any]] = [self._templates, self.pods.store] if self.pods else []

    async def run(self, health: NodeHealth, capacity: Capacity, events: Recorder, wake: Callable[[str], None]) -> None:
        if not self.pods:
            return await asyncio.Future()

        def changed(directory: str) -> None:
            if session := self._sessions.holder_of_directory(directory):
                wake(session.name)

        def ended(directory: str, cause: Cause) -> None:
            if session := self._sessions.holder_of_directory(directory):
                events.emit(session, "sandbox.ended", cause.message, warning=True)

        self.pods.listeners.append(changed)
        self.pods.ended.append(ended)
        reconciler = PodReconciler(
            self._kube,
            pods=self.pods,
            templates=self._templates,
            sessions=self._sessions,
            leases=self._leases,
            health=health,
            capacity=capacity,
            config=self._config,
            clock=self._clock,
        )
        return await reconciler.queue.run()
