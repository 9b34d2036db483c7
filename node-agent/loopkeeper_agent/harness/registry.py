"""The adapter for each kind of harness."""

from loopkeeper_agent.harness.base import Adapter
from loopkeeper_agent.harness.command import CommandAdapter

ADAPTERS: dict[str, type[Adapter]] = {"command": CommandAdapter}
