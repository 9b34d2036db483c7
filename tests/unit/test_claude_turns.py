"""Claude Code writes its transcript on a timer, so an answer's line can lack the reason why it ended."""

import pytest

from loopkeeper_agent.harness.claude.turns import Turns

AT = {"uuid": "u", "timestamp": "2026-01-01T00:00:00Z"}
PROMPT = AT | {"type": "user", "message": {"content": "Mend it"}}
TEXT, TOOL = {"type": "text", "text": "It is mended."}, {"type": "tool_use"}


def answer(block, reason):
    return AT | {"type": "assistant", "message": {"id": "m", "model": "m", "content": [block], "stop_reason": reason}}


def ended(*lines):
    turns = Turns(None, 0)
    for line in (PROMPT, *lines):
        turns.take(line)
    return [(turn.outcome, turn.words) for turn in turns.ended]


@pytest.mark.parametrize("reason", ["end_turn", None])
@pytest.mark.parametrize("end", [{"type": "system", "subtype": "turn_duration"}, {"type": "cost-state"}])
def test_last_words_count_with_or_without_a_reason(reason, end):
    assert ended(answer(TEXT, reason), AT | end) == [("Answered", "It is mended.")]


def test_words_before_a_tool_call_are_not_last_words():
    assert ended(answer(TEXT, None), answer(TOOL, None), {"type": "cost-state"}) == [("Interrupted", "")]
