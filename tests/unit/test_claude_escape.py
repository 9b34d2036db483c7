"""Claude Code takes an unanswered prompt back if its box is empty when the interrupted turn has ended."""

import asyncio
import json

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.harness.claude.adapter import ClaudeAdapter
from loopkeeper_api.config import Harness
from loopkeeper_api.layout import SessionDir


class SlowClaude:
    """Host and terminal of one that is idle at once, and tells the plugin only after several looks."""

    pid = 7

    def __init__(self):
        self.events, self.looks = [], 0

    async def paste(self, data):
        self.events.append("escape" if data.endswith("\x1b[27u") else "backspace")

    async def read(self, path):
        if path.name != "meter.json":
            return json.dumps({"sessionId": "c", "status": "idle" if self.events else "busy"}).encode()
        self.looks += 1
        if self.looks == 3:
            self.events.append("turn ended")
        return json.dumps({"priced": {}, "unpriced": {}, "stoppedAt": 2 if self.looks >= 3 else 1}).encode()

    async def write(self, path, text):
        pass

    async def glob(self, directory, pattern):
        return []


def test_the_box_is_emptied_only_after_the_turn_has_ended(tmp_path):
    claude = SlowClaude()
    adapter = ClaudeAdapter(Place(claude, SessionDir(tmp_path)), Harness(kind="claude"))
    asyncio.run(adapter.interrupt(claude))
    assert claude.events == ["escape", "turn ended", "backspace"]
