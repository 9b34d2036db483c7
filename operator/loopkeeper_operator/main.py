"""`loopkeeper-operator`."""

import asyncio
from typing import Any

from loopkeeper_api.lease import AGENT_SELECTOR, AgentLease
from loopkeeper_api.message import Message
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.events import Recorder
from loopkeeper_api.runtime.health import serve_health
from loopkeeper_api.runtime.kube import LEASES, MESSAGES, NODES, Kube
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.program import run_program, until_one_ends
from loopkeeper_api.runtime.settings import setting
from loopkeeper_api.runtime.store import Store
from loopkeeper_operator import metrics
from loopkeeper_operator.forges.integration import Forges
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.leadership import leading
from loopkeeper_operator.messages.reconciler import MessageReconciler
from loopkeeper_operator.sandboxes.wiring import SandboxPods
from loopkeeper_operator.scheduling.capacity import Capacity
from loopkeeper_operator.scheduling.inventory import Inventory
from loopkeeper_operator.scheduling.nodes import Node, NodeHealth
from loopkeeper_operator.scheduling.placement import Placer
from loopkeeper_operator.scheduling.protection import protect_nodes
from loopkeeper_operator.scheduling.tmux_names import TmuxNames
from loopkeeper_operator.sessions.daily_budget import DailyBudget
from loopkeeper_operator.sessions.queue import SessionQueue
from loopkeeper_operator.sessions.reconciler import Expiry, SessionReconciler
from loopkeeper_operator.sessions.spending import Spending
from loopkeeper_operator.sessions.status import StatusDeriver
from loopkeeper_operator.sessions.watch import watch_sessions


def main() -> None:
    run_program(_operate)


async def _operate() -> None:
    async with Kube.connect() as kube:
        clock, config, events = Clock(), LiveConfig(kube), Recorder(kube, "loopkeeper-operator")
        sessions, nodes, spending = Sessions(kube), Store(kube, NODES, Node), Spending(kube, clock)
        messages = Store(kube, MESSAGES, Message, lambda message: [message.spec.session])
        leases = Store(kube, LEASES, AgentLease, labelSelector=AGENT_SELECTOR)
        sandboxes = SandboxPods(kube, sessions, leases, config, clock)
        caches: list[Store[Any]] = [sessions, messages, leases, nodes, *sandboxes.stores]
        filled = [config.loaded, *(store.synced for store in caches)]

        async def lead() -> None:
            """A standby waits here, with its caches kept current."""
            await asyncio.gather(*(event.wait() for event in filled))
            async with leading() as after_another:
                if after_another:  # the watches may be behind that one's last writes
                    await asyncio.gather(*(store.refresh() for store in caches))
                await until_one_ends(spending.run(), reconcile())

        async def reconcile() -> None:
            await spending.loaded.wait()
            metrics.measure(sessions, messages, clock)
            spending.follow(sessions)
            queue = SessionQueue(sessions, config)
            health = NodeHealth(leases, nodes, config, clock)
            inventory, capacity = Inventory(leases, health), Capacity(sessions, health, config)
            shared = setting("SHARED_STORAGE") == "true"
            names, pods = TmuxNames(sessions, inventory), sandboxes.pods
            placer = Placer(inventory, capacity, names, config, clock, shared_storage=shared, pods=pods)
            budget = DailyBudget(spending, sessions, messages, config)
            forges = Forges(kube, sessions, messages, config, events, clock, queue.wake)
            deriver = StatusDeriver(health, messages, budget, forges.announcement, config, clock, pods)
            reconciler = SessionReconciler(sessions, placer, deriver, Expiry(sessions, health, config, clock), events)

            sessions.listeners.append(placer.remember_deletion)
            messages.listeners.append(queue.message_changed)
            leases.listeners.append(queue.lease_changed)
            health.listeners.append(queue.node_changed)
            capacity.listeners.append(queue.wake)
            budget.listeners.append(queue.wake)
            await until_one_ends(
                queue.run(reconciler.reconcile),
                health.run(),
                budget.run(),
                forges.run(),
                sandboxes.run(health, capacity, events, queue.wake),
                MessageReconciler(kube, sessions, messages, config, events, clock).run(),
                protect_nodes(kube, nodes, sessions, config),
            )

        await until_one_ends(
            serve_health(lambda: all(event.is_set() for event in filled)),
            watch_sessions(kube, sessions, restart=messages.reconnected),
            messages.follow(),
            leases.follow(),
            nodes.follow(),
            *(store.follow() for store in sandboxes.stores),
            config.follow(),
            events.run(),
            lead(),
        )
