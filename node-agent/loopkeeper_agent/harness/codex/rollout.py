"""Reading turns and usage from Codex's rollouts, one JSON-lines file for each thread."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from pathlib import Path

from loopkeeper_agent.harness.codex.bridge.questions import PROPOSED_PLAN
from loopkeeper_agent.harness.framing import message_id
from loopkeeper_agent.harness.json_lines import UNKNOWN_SHAPE, NewLines
from loopkeeper_agent.harness.reading import EndedTurn, Reading, Tokens
from loopkeeper_agent.harness.transcripts import Entry, Turn, text_of
from loopkeeper_agent.host.client import HostClient
from loopkeeper_api.meta import Json
from loopkeeper_api.turns import TurnFailure, TurnOutcome

ROLLOUTS = "*/*/*/rollout-????-??-??T??-??-??-{}*.jsonl"

_ID_LENGTH = 36
_OURS = re.compile("[a-z0-9]{16}").fullmatch  # an answer that the bridge passed on has its message's id
_TRY_AGAIN = re.compile(r"ry again at (?:(?P<day>\w{3} \d+)\w\w, (?P<year>\d{4}) )?(?P<time>\d+:\d\d [AP]M)")
_FAILURES = {
    "context_window_exceeded": TurnFailure.CONTEXT_FULL,
    "usage_limit_exceeded": TurnFailure.USAGE_LIMIT,
    "unauthorized": TurnFailure.AUTHENTICATION_FAILED,
    "api_key_spend_limit_exceeded": TurnFailure.AUTHENTICATION_FAILED,
    "project_spend_limit_exceeded": TurnFailure.AUTHENTICATION_FAILED,
    "organization_spend_limit_exceeded": TurnFailure.AUTHENTICATION_FAILED,
    "rate_limit_exceeded": TurnFailure.MODEL_UNAVAILABLE,
    "flex_unavailable": TurnFailure.MODEL_UNAVAILABLE,
    "server_overloaded": TurnFailure.MODEL_UNAVAILABLE,
    "internal_server_error": TurnFailure.MODEL_UNAVAILABLE,
}
# Codex files an empty account under usage limits, and a broken stream under nothing.
_NO_CREDIT = re.compile(r"quota exceeded|out of credits|spend cap|upgrade to plus", re.IGNORECASE)
_BROKEN_STREAM = "stream disconnected"


@dataclass
class _Position:
    """In one rollout, with what is known of the turn that has not ended there."""

    offset: int = 0
    subagent: bool = False
    started_at: float | None = None
    messages: Sequence[str] = ()
    resets_at: float | None = None


def thread_of(rollout: Path) -> str:
    return rollout.stem[-_ID_LENGTH:]


def meaning(line: Json) -> Entry:
    match line["payload"]:
        case {"type": "message", "role": "user" | "developer", "content": content} if line["type"] == "response_item":
            return Entry(said=text_of(content))
        case {"type": "task_started"}:
            return Entry(Turn.OPEN)
        case {"type": "task_complete" | "turn_aborted"}:
            return Entry(Turn.OVER)
    return Entry()


def failure_of(error: Json) -> TurnFailure:
    match error.get("codex_error_info"):
        case "usage_limit_exceeded" if _NO_CREDIT.search(error["message"]):
            return TurnFailure.AUTHENTICATION_FAILED
        case str(name) if name in _FAILURES:
            return _FAILURES[name]
        case dict(info) if isinstance(details := next(iter(info.values())), dict) and "http_status_code" in details:
            status = details["http_status_code"]
            if status in (401, 402, 403):
                return TurnFailure.AUTHENTICATION_FAILED
            if status is None or status in (408, 429) or status >= 500:
                return TurnFailure.MODEL_UNAVAILABLE
    return TurnFailure.MODEL_UNAVAILABLE if error["message"].startswith(_BROKEN_STREAM) else TurnFailure.OTHER


def reset_time(message: str, at: float) -> float | None:
    """Codex gives it in words, as local time without the seconds. So this is the end of that minute."""
    if not (found := _TRY_AGAIN.search(message)):
        return None
    day = f"{found['day']} {found['year']}" if found["day"] else datetime.fromtimestamp(at).strftime("%b %d %Y")
    return (datetime.strptime(f"{day} {found['time']}", "%b %d %Y %I:%M %p") + timedelta(minutes=1)).timestamp()


class RolloutReader:
    """One reading. The cursor holds a position for each thread, and one for the bridge's file of usage."""

    def __init__(self, host: HostClient, cursor: Json) -> None:
        self._host, self._cursor = host, dict(cursor)
        self._turns: list[EndedTurn] = []
        self._usage: defaultdict[str, Tokens] = defaultdict(Tokens)
        self._progress_at: float | None = None

    async def read(self, rollouts: dict[Path, int], unlisted: dict[Path, int]) -> Reading:
        """Files with their sizes. `unlisted` has the usage of threads without a rollout."""
        for path, size in (rollouts | unlisted).items():
            name = thread_of(path)
            if size == self._cursor.get(name, {}).get("offset", 0):
                continue
            position = _Position(**self._cursor.get(name, {}))
            async for line in (lines := NewLines(self._host, path, position.offset, size)):
                with contextlib.suppress(*UNKNOWN_SHAPE):
                    if path in unlisted:
                        self._count(line)
                    else:
                        self._take(name, position, line)
            position.offset = lines.offset
            self._cursor[name] = {key: value for key, value in asdict(position).items() if value}
        turns = sorted(self._turns, key=lambda turn: turn.ended_at)
        return Reading(self._cursor, turns, dict(self._usage), self._progress_at)

    def _take(self, thread: str, position: _Position, line: Json) -> None:
        payload, at = line["payload"], datetime.fromisoformat(line["timestamp"]).timestamp()
        match line["type"], payload:
            case "session_meta", {"id": own, "source": {"subagent": _}} if own == thread:
                position.subagent = True
            case "token_usage_record", {"thread_id": own} if own == thread:  # a fork has copies of its parent's lines
                self._count(payload)
                self._progress_at = max(at, self._progress_at or 0)
            case "response_item", {"type": "function_call_output" | "custom_tool_call_output"}:
                self._progress_at = max(at, self._progress_at or 0)
            case _ if not position.subagent:
                self._follow_turn(thread, position, line, at)

    def _follow_turn(self, thread: str, position: _Position, line: Json, at: float) -> None:
        match line["payload"]:
            # A compaction and a person's `!` command have no attribution. Ids begin with the time, so a turn that is
            # older than its thread is a copy. The messages of a turn that was killed go to the one that carries on.
            case {"type": "task_started", "turn_id": turn, "turn_attribution": _} if turn > thread:
                position.started_at, position.resets_at = at, None
            case _ if position.started_at is None:
                pass
            case {"type": "item_completed", "item": {"type": "UserMessage", "client_id": str(name)}} if _OURS(name):
                position.messages = [*position.messages, name]
            case {"type": "token_count", "rate_limits": dict(limits)}:
                windows = [window for name in ("primary", "secondary") if (window := limits.get(name))]
                spent = [window["resets_at"] for window in windows if window["used_percent"] >= 100]
                position.resets_at = max(spent, default=None)
            case {"type": "task_complete" | "turn_aborted"} as end:
                self._turns.append(_ended(end, position, position.started_at, at))
                position.started_at, position.messages, position.resets_at = None, [], None
            case _ if found := message_id(meaning(line).said):
                position.messages = [*position.messages, found]

    def _count(self, record: Json) -> None:
        usage, cached = record["usage"], record["usage"]["cached_input_tokens"]
        tokens = Tokens(input=usage["input_tokens"] - cached, cached=cached, output=usage["output_tokens"])
        self._usage[record["model"]] += tokens


def _ended(end: Json, position: _Position, started_at: float, at: float) -> EndedTurn:
    key, messages = end["turn_id"], frozenset(position.messages)
    if end["type"] == "turn_aborted":
        return EndedTurn(key, TurnOutcome.INTERRUPTED, "", started_at, at, messages)
    if not (error := end.get("error")):
        words = PROPOSED_PLAN.sub("", end.get("last_agent_message") or "").strip()  # a plan is asked as a question
        return EndedTurn(key, TurnOutcome.ANSWERED, words, started_at, at, messages)
    failure, words = failure_of(error), error["message"]
    resets_at = position.resets_at or reset_time(words, at) if failure is TurnFailure.USAGE_LIMIT else None
    return EndedTurn(key, TurnOutcome.FAILED, words, started_at, at, messages, failure, resets_at)
