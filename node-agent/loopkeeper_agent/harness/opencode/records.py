"""Reading the logs that the plugin keeps of each conversation: what was heard, how turns ended, what they used."""

import re
from pathlib import Path

from loopkeeper_agent.harness.json_lines import UNKNOWN_SHAPE, NewLines
from loopkeeper_agent.harness.reading import EndedTurn, Reading, Tokens
from loopkeeper_agent.harness.transcripts import Entry, Turn
from loopkeeper_agent.host.client import HostClient
from loopkeeper_api.meta import Json
from loopkeeper_api.turns import TurnFailure, TurnOutcome

_NO_CREDIT = re.compile(r"credit balance|insufficient.quota|exceeded your current quota|billing", re.IGNORECASE)
_LIMIT = re.compile(r"usage.limit|rate.limit|too many requests", re.IGNORECASE)


def meaning(line: Json) -> Entry:
    if line["is"] == "heard":
        return Entry(said=f"[loopkeeper message {line['id']}]")
    return Entry({"begun": Turn.OPEN, "ended": Turn.OVER, "over": Turn.OVER}.get(line["is"]))


async def read(host: HostClient, logs: dict[Path, int], cursor: Json) -> Reading:
    cursor, turns, usage, progress = dict(cursor), [], dict[str, Tokens](), list[float]()
    for path, size in logs.items():
        lines = NewLines(host, path, cursor.get(path.stem, 0), size)
        async for line in lines:
            try:
                if line["is"] == "ended":
                    turns.append(ended_turn(line))
                elif line["is"] == "step":
                    usage[line["model"]] = usage.get(line["model"], Tokens()) + _tokens(line)
                if line["is"] in ("step", "progress"):
                    progress.append(float(line["at"]))
            except UNKNOWN_SHAPE:
                continue
        cursor[path.stem] = lines.offset
    return Reading(cursor, sorted(turns, key=lambda turn: turn.ended_at), usage, max(progress, default=None))


def _tokens(line: Json) -> Tokens:
    """For a model that is not in its catalogue, OpenCode says that it cost nothing."""
    counts, cache = line["tokens"], line["tokens"]["cache"]
    return Tokens(
        input=counts["input"] + cache["write"],
        cached=cache["read"],
        output=counts["output"] + counts["reasoning"],
        cost=line["cost"] or None if any(map(bool, (counts["input"], counts["output"], *cache.values()))) else 0,
    )


def ended_turn(line: Json) -> EndedTurn:
    error = line.get("error") or {}
    interrupted = error.get("name") == "MessageAbortedError"
    outcome = TurnOutcome.INTERRUPTED if interrupted else TurnOutcome.FAILED if error else TurnOutcome.ANSWERED
    failure = _failure(error) if outcome is TurnOutcome.FAILED else None
    return EndedTurn(
        key=str(line["key"]),
        outcome=outcome,
        words=str(error.get("message") or error["name"]) if failure else "" if interrupted else str(line["words"]),
        started_at=float(line["begun"]),
        ended_at=float(line["at"]),
        messages=frozenset(map(str, line["messages"])),
        failure=failure,
        resets_at=error.get("resets") if failure is TurnFailure.USAGE_LIMIT else None,
    )


def _failure(error: Json) -> TurnFailure:
    name, status, said = error["name"], error.get("status") or 0, str(error.get("message"))
    if name == "ContextOverflowError":
        return TurnFailure.CONTEXT_FULL
    if name == "ProviderAuthError" or status in (401, 402, 403) or _NO_CREDIT.search(said):
        return TurnFailure.AUTHENTICATION_FAILED
    if error.get("resets") or status == 429 or _LIMIT.search(said):
        return TurnFailure.USAGE_LIMIT
    return TurnFailure.MODEL_UNAVAILABLE if name == "GaveUp" or status >= 500 else TurnFailure.OTHER
