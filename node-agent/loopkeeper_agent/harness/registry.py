"""The adapter for each kind of harness."""

from loopkeeper_agent.harness.base import Adapter
from loopkeeper_agent.harness.claude.adapter import ClaudeAdapter
from loopkeeper_agent.harness.codex.adapter import CodexAdapter
from loopkeeper_agent.harness.command import CommandAdapter
from loopkeeper_agent.harness.opencode.adapter import OpenCodeAdapter

ADAPTERS: dict[str, type[Adapter]] = {
    "claude": ClaudeAdapter,
    "codex": CodexAdapter,
    "opencode": OpenCodeAdapter,
    "command": CommandAdapter,
}
