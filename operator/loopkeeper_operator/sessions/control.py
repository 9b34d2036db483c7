"""The parts that place sessions and derive their status, put together."""

from collections.abc import Callable

from loopkeeper_api.lease import AgentLease
from loopkeeper_api.message import Message
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.program import until_one_ends
from loopkeeper_api.runtime.store import Store
from loopkeeper_api.session import Session
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.scheduling.capacity import Capacity
from loopkeeper_operator.scheduling.inventory import Inventory
from loopkeeper_operator.scheduling.nodes import Node, NodeHealth
from loopkeeper_operator.scheduling.placement import Placer
from loopkeeper_operator.scheduling.pods import Pods
from loopkeeper_operator.scheduling.tmux_names import TmuxNames
from loopkeeper_operator.sessions.daily_budget import DailyBudget
from loopkeeper_operator.sessions.queue import SessionQueue
from loopkeeper_operator.sessions.reconciler import Expiry, SessionReconciler
from loopkeeper_operator.sessions.spending import Spending
from loopkeeper_operator.sessions.status import Announcement, StatusDeriver


class SessionControl:
    """To be made once the caches are filled and `spending` is loaded."""

    def __init__(
        self,
        sessions: Sessions,
        messages: Store[Message],
        leases: Store[AgentLease],
        nodes: Store[Node],
        spending: Spending,
        config: LiveConfig,
        events: Recorder,
        clock: Clock,
        announcement: Callable[[Session], Announcement],
        *,
        shared_storage: bool = False,
        pods: Pods | None = None,
    ) -> None:
        spending.follow(sessions)
        self.queue = queue = SessionQueue(sessions, config)
        self.health = health = NodeHealth(leases, nodes, config, clock)
        inventory, self.capacity = Inventory(leases, health), Capacity(sessions, health, config)
        names = TmuxNames(sessions, inventory)
        placer = Placer(inventory, self.capacity, names, config, clock, shared_storage=shared_storage, pods=pods)
        self.budget = DailyBudget(spending, sessions, messages, config)
        deriver = StatusDeriver(health, messages, self.budget, announcement, config, clock, pods)
        self.reconciler = SessionReconciler(sessions, placer, deriver, Expiry(sessions, health, config, clock), events)

        sessions.listeners.append(placer.remember_deletion)
        messages.listeners.append(queue.message_changed)
        leases.listeners.append(queue.lease_changed)
        health.listeners.append(queue.node_changed)
        self.capacity.listeners.append(queue.wake)
        self.budget.listeners.append(queue.wake)

    async def run(self) -> None:
        await until_one_ends(self.queue.run(self.reconciler.reconcile), self.health.run(), self.budget.run())
