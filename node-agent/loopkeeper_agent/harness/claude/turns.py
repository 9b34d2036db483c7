"""What the lines of Claude Code's transcript say about turns."""

from datetime import datetime

from pydantic import BaseModel

from loopkeeper_agent.harness.framing import message_id
from loopkeeper_agent.harness.reading import EndedTurn
from loopkeeper_agent.harness.transcripts import Entry, Turn, text_of
from loopkeeper_api.meta import Json
from loopkeeper_api.turns import MAX_REPLY, TurnFailure, TurnOutcome

_LOCAL = ("<command-", "<local-command-", "<bash-")
_COMPACT = "<command-name>/compact<"
_INTERRUPTED = "[Request interrupted"
_MAX_WORDS = 2 * MAX_REPLY  # the agent masks and then cuts, so no credential that is cut here gets shown
_FAILURES = {
    "server_error": TurnFailure.MODEL_UNAVAILABLE,
    "overloaded": TurnFailure.MODEL_UNAVAILABLE,
    "rate_limit": TurnFailure.USAGE_LIMIT,
    "authentication_failed": TurnFailure.AUTHENTICATION_FAILED,
    "billing_error": TurnFailure.AUTHENTICATION_FAILED,
    "cloud_credential_error": TurnFailure.AUTHENTICATION_FAILED,
    "oauth_org_not_allowed": TurnFailure.AUTHENTICATION_FAILED,
}


def meaning(line: Json) -> Entry:
    match line:
        case {"isSidechain": True} | {"isMeta": True} | {"isCompactSummary": True}:
            return Entry()
        case {"type": "user", "message": {"content": content}}:
            said = text_of(content)  # without tool results, which have no `text`
            if said.startswith(_LOCAL):  # a command is written down when it has ended
                return Entry(said=said if said.startswith(_COMPACT) else "")
            return Entry(Turn.OVER) if said.startswith(_INTERRUPTED) else Entry(Turn.OPEN, said)
        case {"attachment": {"type": "hook_additional_context", "content": content}}:
            return Entry(said=text_of(content))
        case {"attachment": {"type": "queued_command", "prompt": content}}:
            return Entry(said=text_of(content))
        case {"type": "system", "subtype": "turn_duration"} | {"isApiErrorMessage": True}:
            return Entry(Turn.OVER)
        case {"type": "assistant", "message": {"model": model} as message} if model != "<synthetic>":
            # A line that is written before its answer has ended has no reason.
            return Entry(Turn.OPEN if message.get("stop_reason") in (None, "tool_use") else Turn.OVER)
    return Entry()


def time_of(line: Json) -> float:
    return datetime.fromisoformat(line["timestamp"]).timestamp()


class OpenTurn(BaseModel):
    key: str
    started_at: float
    latest_at: float
    messages: list[str] = []
    words: str = ""
    words_from: str = ""  # the id of that answer, which has a line for each of its blocks
    answered: bool = False  # the model has nothing more to do, unless a hook or a subagent says otherwise
    waits: bool = False  # for a subagent, whose end comes as a prompt


class Turns:
    """Follows one conversation. A turn that a kill broke off ends, as interrupted, with the next prompt."""

    def __init__(self, current: OpenTurn | None, stopped_at: float) -> None:
        self.current, self._stopped_at = current, stopped_at
        self.ended: list[EndedTurn] = []

    def take(self, line: Json) -> None:
        entry = meaning(line)
        match line:
            case {"isSidechain": True} | {"forkedFrom": _}:
                pass
            case {"isApiErrorMessage": True, "message": {"content": content}}:
                self._touch(line).words = text_of(content)[:_MAX_WORDS]
                resets_at = (line.get("quotaLimits") or {}).get("resetsAt")
                self._end(TurnOutcome.FAILED, _failure(line), resets_at)
            case {"type": "assistant", "message": message} if entry.turn:
                self._hear_model(line, message, answered=entry.turn is Turn.OVER)
            case {"type": "user"} if entry.turn is Turn.OVER and self.current:
                self._touch(line)
                self._end(TurnOutcome.INTERRUPTED)
            case {"type": "user"} if entry.turn and entry.said and not _has_block(line["message"], "tool_result"):
                self._hear_prompt(line, entry.said)
            case {"type": "attachment"} if entry.said and self.current:
                self._note_message(self.current, entry.said)
            case {"subtype": "turn_duration"} if self.current:
                # What it says while a subagent still works is not its answer: that comes when the subagent is done.
                self._touch(line).waits = bool(line.get("pendingBackgroundAgentCount"))
                if not self.current.waits and not self.end_if_stopped(time_of(line)):
                    self._end(TurnOutcome.ANSWERED)
            case {"type": "cost-state"}:  # the program is leaving, and without a terminal nothing else marks the end
                if self.current and self.current.words:  # whose line may have been written too early to have a reason
                    self.current.answered = True
                self._end_as_it_stands()

    def end_if_stopped(self, before: float) -> bool:
        """Escape leaves no line if the model had not begun to answer."""
        if not (self.current and self.current.started_at <= self._stopped_at <= before):
            return False
        self.current.latest_at = self._stopped_at
        self._end(TurnOutcome.INTERRUPTED)
        return True

    def _hear_prompt(self, line: Json, said: str) -> None:
        self.end_if_stopped(time_of(line))
        if self.current and not self.current.waits and line.get("promptSource") != "system":
            self._end_as_it_stands()
        turn = self._touch(line)
        turn.answered, turn.waits, turn.words = False, False, ""
        self._note_message(turn, said)

    def _hear_model(self, line: Json, message: Json, *, answered: bool) -> None:
        if not self.current and time_of(line) <= self._stopped_at:
            return  # the rest of a turn that is known to be interrupted
        turn = self._touch(line)
        earlier = turn.words if turn.words_from == message["id"] else ""
        goes_on = message.get("stop_reason") == "tool_use" or _has_block(message, "tool_use")
        words = "" if goes_on else f"{earlier}\n\n{text_of(message['content'])}"
        turn.words, turn.words_from, turn.answered = words.strip()[:_MAX_WORDS], message["id"], answered

    def _note_message(self, turn: OpenTurn, said: str) -> None:
        if found := message_id(said):
            turn.messages = [*turn.messages, found]

    def _touch(self, line: Json) -> OpenTurn:
        at = time_of(line)
        self.current = self.current or OpenTurn(key=line["uuid"], started_at=at, latest_at=at)
        self.current.latest_at = at
        return self.current

    def _end_as_it_stands(self) -> None:
        done = self.current and self.current.answered and not self.current.waits
        self._end(TurnOutcome.ANSWERED if done else TurnOutcome.INTERRUPTED)

    def _end(self, outcome: TurnOutcome, failure: TurnFailure | None = None, resets_at: float | None = None) -> None:
        if turn := self.current:
            words = "" if outcome is TurnOutcome.INTERRUPTED else turn.words
            times = turn.started_at, turn.latest_at
            self.ended.append(EndedTurn(turn.key, outcome, words, *times, frozenset(turn.messages), failure, resets_at))
        self.current = None


def _has_block(message: Json, kind: str) -> bool:
    content = message["content"]
    return isinstance(content, list) and any(block.get("type") == kind for block in content)


def _failure(line: Json) -> TurnFailure:
    words = text_of(line["message"]["content"])
    if "context_full" in (line.get("apiErrorParams") or {}) or words.startswith("Prompt is too long"):
        return TurnFailure.CONTEXT_FULL
    if line.get("apiErrorIsTransient"):
        return TurnFailure.MODEL_UNAVAILABLE
    return _FAILURES.get(line.get("error", ""), TurnFailure.OTHER)
