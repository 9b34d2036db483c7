"""`loopkeeper-agent`."""

from loopkeeper_agent.agent import Agent
from loopkeeper_agent.node.identity import Node
from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.kube import Kube
from loopkeeper_api.runtime.program import run_program


def main() -> None:
    run_program(_run)


async def _run() -> None:
    async with Kube.connect() as kube:
        await Agent(kube, Node.from_environment(), Clock()).run()
