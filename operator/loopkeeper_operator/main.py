"""`loopkeeper-operator`."""

import asyncio

from loopkeeper_api.runtime.health import serve_health
from loopkeeper_api.runtime.kube import Kube
from loopkeeper_api.runtime.program import run_program, until_one_ends
from loopkeeper_api.runtime.settings import setting
from loopkeeper_operator import metrics
from loopkeeper_operator.message_reconciler import MessageReconciler
from loopkeeper_operator.node_protection import protect_nodes
from loopkeeper_operator.session_reconciler import SessionReconciler
from loopkeeper_operator.session_watch import watch_sessions
from loopkeeper_operator.state import OperatorState


def main() -> None:
    run_program(_operate)


async def _operate() -> None:
    async with Kube.connect() as kube:
        state = OperatorState(kube)
        filled = [store.synced for store in (state.sessions, state.messages, state.leases, state.nodes)]
        filled.append(state.config.loaded)

        async def reconcile() -> None:
            await asyncio.gather(*(event.wait() for event in filled))
            metrics.measure(state)
            sessions = SessionReconciler(state, shared_storage=setting("SHARED_STORAGE") == "true")
            await asyncio.gather(sessions.run(), MessageReconciler(state).run(), protect_nodes(state))

        await until_one_ends(
            serve_health(lambda: all(event.is_set() for event in filled)),
            watch_sessions(state),
            state.messages.follow(),
            state.leases.follow(),
            state.nodes.follow(),
            state.config.follow(),
            state.events.run(),
            reconcile(),
        )
