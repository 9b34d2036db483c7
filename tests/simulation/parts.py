"""What the operator and the agents share here: a life that crashes end. And the operator, from its real parts."""

import asyncio

from loopkeeper_api.lease import AgentLease
from loopkeeper_api.message import Message
from loopkeeper_api.runtime.kube import LEASES, MESSAGES, NODES
from loopkeeper_api.runtime.program import until_one_ends
from loopkeeper_api.runtime.store import Store
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.messages.reconciler import MessageReconciler
from loopkeeper_operator.reports.outbox import Outbox
from loopkeeper_operator.reports.reporter import Reporter
from loopkeeper_operator.scheduling.nodes import Node
from loopkeeper_operator.sessions.control import SessionControl
from loopkeeper_operator.sessions.spending import Spending
from tests.simulation.api_server import Connection
from tests.simulation.forge import Forge
from tests.simulation.virtual_time import VirtualClock


class Part:
    """A subclass gives `work`. Each start has new caches."""

    def __init__(self, world):
        self.world, self.kube = world, Connection(world.api, world.counts, self.mishap)
        self.clock, self._plans, self._task = VirtualClock(), [], None

    def plan(self, after, how):
        """At one of its next requests, before or after that takes effect: "crash", "fail" or "wait"."""
        self._plans = [None] * after + [how]

    def heal(self):
        self._plans, self.clock.offset = [], VirtualClock.offset
        self.kube.heal()

    async def mishap(self, error):
        how = self._plans.pop(0) if self._plans else None
        if how == "crash":
            self.start()
            await asyncio.Future()
        elif how == "fail":
            raise error
        elif how == "wait":
            await asyncio.sleep(2)

    def start(self):
        self.stop()
        self._task = asyncio.create_task(self._live())
        self._task.add_done_callback(lambda task: task.cancelled() or self.world.crashes.append(task.exception()))

    def stop(self):
        if self._task:
            self._task.cancel()

    async def _live(self):
        await asyncio.sleep(1)
        self.sessions = Sessions(self.kube)
        self.messages = Store(self.kube, MESSAGES, Message, lambda message: [message.spec.session])
        stores = [self.sessions, self.messages, *self.more_stores()]

        async def when_filled():
            for store in stores:
                await store.synced.wait()
            await self.work()

        await until_one_ends(*(store.follow() for store in stores), when_filled())

    def more_stores(self):
        return []


class Operator(Part):
    def __init__(self, world):
        super().__init__(world)
        self.forge = Forge(world.clock, world.counts, self.mishap)

    def more_stores(self):
        self._stores = Store(self.kube, LEASES, AgentLease), Store(self.kube, NODES, Node)
        return self._stores

    async def work(self):
        clock, config, caches = self.clock, self.world.new_config(), (self.sessions, self.messages)
        spending = Spending(self.kube, clock)
        reporter = Reporter([Outbox(self.forge, clock)], self.kube, *caches, config, self)
        control = SessionControl(*caches, *self._stores, spending, config, self, clock, reporter.announcement)
        reporter.on_announcement(control.queue.wake)
        sequencer = MessageReconciler(self.kube, *caches, config, self, clock)
        await until_one_ends(control.run(), reporter.run(), sequencer.run())

    def emit(self, session, event, message, warning=False):
        pass
