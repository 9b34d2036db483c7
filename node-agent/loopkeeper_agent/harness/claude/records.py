"""Reading turns from Claude Code's transcripts, and usage from the plugin's meter.

The transcript's counts for a turn serve only where the plugin does not run: a line can be written before its answer's
count is known.
"""

import contextlib
import math
from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel

from loopkeeper_agent.harness.claude.plugin import Meter
from loopkeeper_agent.harness.claude.turns import OpenTurn, Turns, time_of
from loopkeeper_agent.harness.json_lines import UNKNOWN_SHAPE, NewLines
from loopkeeper_agent.harness.reading import EndedTurn, Reading, Tokens
from loopkeeper_agent.host.client import HostClient
from loopkeeper_api.meta import Json

# Conversations, their subagents', and subagents/model-calls/calls.jsonl.record with requests outside turns.
_RECORDS = "**/*.jsonl*"
_PRICED = "any model"


class _Position(BaseModel):
    offset: int = 0
    turn: OpenTurn | None = None
    model: str = ""  # of the latest request
    answer: str = ""  # the id of the latest answer, whose usage is on each of its lines
    counted: Tokens | None = None  # for that answer


class _Cursor(BaseModel):
    files: dict[str, _Position] = {}
    metered: dict[str, Tokens] = {}


class Records:
    def __init__(self, host: HostClient, project: Path) -> None:
        self._host, self._project = host, project

    async def read(self, stored: Json, meter: Meter | None) -> Reading:
        cursor = _Cursor.model_validate(stored)
        usage: dict[str, Tokens] = defaultdict(Tokens)
        ended: list[EndedTurn] = []
        progress: list[float] = []
        for path, size in (await self._host.glob(self._project, _RECORDS)).items():
            position = cursor.files.setdefault(str(path.relative_to(self._project)), _Position())
            turns = Turns(position.turn, meter.stopped_at if meter else 0)
            lines = NewLines(self._host, path, position.offset, size)
            async for line in lines:
                with contextlib.suppress(*UNKNOWN_SHAPE):
                    turns.take(line)
                    tokens = _new_tokens(line, position)
                    if tokens and not meter:
                        usage[position.model] += tokens
                    elif tokens and meter and line["type"] != "assistant":  # the meter has only its cost
                        priced = not meter.unpriced
                        usage[_PRICED if priced else position.model] += tokens + Tokens(cost=0 if priced else None)
                    if tokens or "toolUseResult" in line:
                        progress = [max([*progress, time_of(line)])]
            turns.end_if_stopped(math.inf)
            position.offset, position.turn = lines.offset, turns.current
            ended += turns.ended
        if meter:
            before, cursor.metered = cursor.metered, meter.unpriced | {_PRICED: meter.priced}
            for model, now in cursor.metered.items():
                if (more := _since(before.get(model, Tokens()), now)).input or more.output or more.cost:
                    usage[model] += more
        ended.sort(key=lambda turn: turn.ended_at)
        return Reading(cursor.model_dump(exclude_defaults=True), ended, dict(usage), max(progress, default=None))


def _since(before: Tokens, now: Tokens) -> Tokens:
    more = Tokens(
        input=now.input - before.input,
        cached=now.cached - before.cached,
        output=now.output - before.output,
        cost=None if now.cost is None else now.cost - (before.cost or 0),
    )
    begun_again = min(more.input, more.cached, more.output, more.cost or 0) < 0
    return now if begun_again else more


def _new_tokens(line: Json, position: _Position) -> Tokens | None:
    match line:
        case {"forkedFrom": _} | {"message": {"model": "<synthetic>"}}:  # a copy, or no request at all
            return None
        case {"attachment": {"type": "model_call", "sent": {"model": str(model)}}}:
            position.model = model
        case {"attachment": {"type": "model_call", "came": {"usage": dict(usage)}}}:
            return _tokens(usage)
        case {"type": "assistant", "message": {"id": str(answer), "model": str(model), "usage": dict(usage)}}:
            before = (position.answer == answer and position.counted) or Tokens()
            position.model, position.answer, position.counted = model, answer, (now := _tokens(usage))
            return _since(before, now)
    return None


def _tokens(usage: Json) -> Tokens:
    return Tokens(
        input=(usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0),
        cached=usage.get("cache_read_input_tokens") or 0,
        output=usage.get("output_tokens") or 0,
    )
