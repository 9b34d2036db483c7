import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loopkeeper_agent.harness.base import bracketed
from loopkeeper_agent.harness.text import clean

odd = st.sampled_from(["\x1b[201~", "\r", "\r\n", "\x9b", "\x7f", "\u202e", "\u2066", "\U000e0041", "\ud800", "\ufeff"])
texts = st.lists(odd | st.characters()).map("".join)


@given(texts)
def test_cleaned_text_cannot_end_its_paste_or_act_as_a_key(text):
    cleaned = clean(text)
    assert {char for char in cleaned if unicodedata.category(char) in ("Cc", "Cs")} <= {"\n", "\t"}
    assert not {"\u202e", "\u2066", "\ufeff"} & set(cleaned)
    assert bracketed(cleaned).encode().count(b"\x1b") == 2
    assert clean(cleaned) == cleaned


@given(texts)
def test_no_visible_character_is_lost_or_moved(text):
    def visible(chars):
        return [char for char in chars if unicodedata.category(char)[0] in "LMNPS" and not "␀" <= char <= "␟"]

    assert visible(clean(text)) == visible(text)


@pytest.mark.parametrize(
    "text", ["👩‍👩‍👧", "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f", "می\u200cروم", "a\n\tb"]
)
def test_what_scripts_and_emoji_need_stays(text):
    assert clean(text) == text
