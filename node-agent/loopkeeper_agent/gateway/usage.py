"""Reading the tokens that a model's answer used, from its stream or its JSON, in either provider's format. Pure."""

import contextlib
import json
from typing import Any

from loopkeeper_agent.harness.reading import Tokens

_MAX_LINE = 2**24
_BYTES_PER_TOKEN = 4


class UsageReader:
    def __init__(self, *, stream: bool) -> None:
        self.tokens, self.model = Tokens(), ""
        self.complete = False  # the provider has given its final count
        self._stream, self._pending, self._events = stream, bytearray(), 0

    def feed(self, piece: bytes) -> None:
        if len(self._pending) < _MAX_LINE or b"\n" in piece:
            self._pending += piece
        if self._stream and b"\n" in piece:
            *lines, self._pending = self._pending.split(b"\n")
            for line in lines:
                if line.startswith(b"data:"):
                    self._events += 1
                    self._read(line[5:])
        elif not self._stream and piece.rstrip().endswith(b"}"):
            self._read(self._pending)

    def estimate(self, request_size: int, cached_before: int) -> Tokens:
        """For an answer that was cut off: the provider bills it, and OpenAI gives its counts only at the end."""
        output = max(self.tokens.output, self._events if self._stream else len(self._pending) // _BYTES_PER_TOKEN)
        if self.tokens.input or self.tokens.cached:
            return Tokens(input=self.tokens.input, cached=self.tokens.cached, output=output)
        cached = min(cached_before, read := request_size // _BYTES_PER_TOKEN)
        return Tokens(input=read - cached, cached=cached, output=output)

    def _read(self, text: bytearray) -> None:
        if b'"usage"' not in text:
            return
        with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
            event = json.loads(text)
            holder = event.get("message") or event.get("response") or event
            if usage := holder.get("usage"):
                seen, known = _tokens(usage), self.tokens
                # Anthropic's counts are running totals, and its last event may leave out the input.
                self.tokens = Tokens(
                    input=max(seen.input, known.input),
                    cached=max(seen.cached, known.cached),
                    output=max(seen.output, known.output),
                )
                self.model = str(holder.get("model") or self.model)
                self.complete = event.get("type") != "message_start"


def _tokens(usage: dict[str, Any]) -> Tokens:
    def count(*names: str) -> int:
        return sum(int(usage.get(name) or 0) for name in names)

    # OpenAI's input includes what was cached. Anthropic's does not.
    details = usage.get("input_tokens_details") or usage.get("prompt_tokens_details") or {}
    included = int(details.get("cached_tokens") or 0)
    return Tokens(
        input=count("input_tokens", "prompt_tokens", "cache_creation_input_tokens") - included,
        cached=count("cache_read_input_tokens") + included,
        output=count("output_tokens", "completion_tokens"),
    )
