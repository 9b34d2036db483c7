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
from loopkeeper_operator.scheduling.nodes import Node
from loopkeeper_operator.scheduling.protection import protect_nodes
from loopkeeper_operator.sessions.control import SessionControl
from loopkeeper_operator.sessions.spending import Spending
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
            forges = Forges(kube, sessions, messages, config, events, clock)
            control = SessionControl(
                sessions,
                messages,
                leases,
                nodes,
                spending,
                config,
                events,
                clock,
                forges.announcement,
                shared_storage=setting("SHARED_STORAGE") == "true",
                pods=sandboxes.pods,
            )
            forges.on_announcement(control.queue.wake)
            await until_one_ends(
                control.run(),
                forges.run(),
                sandboxes.run(control.health, control.capacity, events, control.queue.wake),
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
