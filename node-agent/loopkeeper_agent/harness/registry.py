"""The adapter for each kind of harness."""

from loopkeeper_agent.harness.base import Adapter
from loopkeeper_agent.harness.claude.adapter import ClaudeAdapter
from loopkeeper_agent.harness.codex.adapter import CodexAdapter
from loopkeeper_agent.harness.command import CommandAdapter

ADAPTERS: dict[str, type[Adapter]] = {"claude": ClaudeAdapter, "codex": CodexAdapter, "command": CommandAdapter}
