"""Raw terminal output as text."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopkeeper_cli.plugin.rendering import Renderer

E = "\x1b"


def render(*chunks):
    renderer = Renderer()
    lines = [line for chunk in chunks for line in renderer.feed(chunk if isinstance(chunk, bytes) else chunk.encode())]
    return lines + renderer.finish()


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (f"{E}[1;31mred{E}[0m {E}[38:2::1:2:3mtrue\r\n", ["red true"]),
        ("10%\r50%\rdone\r\n", ["done"]),
        (f"tpyo\b\b\b{E}[Kypo\r\n", ["typo"]),
        (f"one\r\nspin |\r\n{E}[1A{E}[2Kspin /\r\n{E}[1A{E}[2Kover\r\n", ["one", "over"]),
        (f"{E}[3Gwords{E}[9Gapart", ["  words apart"]),
        (f"日本語{E}[8Gx e\u0301{E}[12Gy", ["日本語 x e\u0301 y"]),
        (f"before\r\n{E}[H{E}[2J{E}[3Jafter", ["before", "after"]),
        (f"before\r\n{E}[?1049heditor{E}[?1049lafter", ["before", "editor", "after"]),
        (f"{E}]0;a title\x07{E}]52;c;eA=={E}\\{E}P+q544e{E}\\{E}[>4;2m{E}[<u{E}(Btext", ["text"]),
        (f"{E}]8;;https://example.com{E}\\link{E}]8;;{E}\\", ["link"]),
        (f"{E}]0;never ended\r\nstill shown", ["0;never ended", "still shown"]),
        ("headless\nlines\n", ["headless", "lines"]),
        ("a\tb", ["a       b"]),
        (f"abcdef{E}[4D{E}[2P{E}[1@-", ["ab-ef"]),
        (f"{E}[3;1Hbox{E}[1;2r{E}[2;1Ha\r\nb\r\nc{E}[r", ["", "a", "b", "c", "box"]),
        ("x" * 5000, ["x" * 5000]),
        ("a\u202eb\x9b2J", ["a\\u202eb\\x9b2J"]),
        (b"not \xff utf-8", ["not \ufffd utf-8"]),
    ],
)
def test_output_reads_as_it_looked(raw, text):
    assert render(raw) == text


def test_long_output_keeps_every_line_in_order():
    lines = [f"line {number}" if number % 7 else "" for number in range(1, 5000)]
    assert render("\r\n".join(lines)) == lines


def test_a_repaint_of_a_shorter_screen_loses_nothing_and_mixes_nothing():
    old = [f"old line {number}" for number in range(100)]
    repaint = f"{E}[H" + f"{E}[2K{E}[1B" * 10 + f"{E}[H" + "".join(f"{E}[3Gnew{n}\r\n" for n in range(30))
    assert render("\r\n".join(old), repaint) == old + [f"  new{n}" for n in range(30)]


_STORY = [f"paragraph {number} of what the agent has said" for number in range(70)]


@pytest.mark.parametrize(
    "again",
    [f"{E}[H" + f"{E}[2K{E}[1B" * 10 + f"{E}[H", f"{E}[?2026h{E}[H{E}[2J{E}[3J{E}[?2026l", f"{E}[A\r\n{E}c"],
    ids=["line by line", "in a frame", "resumed"],
)
def test_what_is_repainted_at_another_width_comes_once_and_what_is_said_again_twice(again):
    narrow = [half for line in _STORY[20:] for half in line.partition(" the ")[::2]]
    narrow[::2] = [f"{half} the" for half in narrow[::2]]
    after = ["a new question", *_STORY[30:40]]
    assert render("\r\n".join([*_STORY, "> "]), again, "\r\n".join([*narrow, *after])) == [*_STORY, ">", *after]


def test_a_conversation_that_is_printed_twice_more_over_its_input_box_comes_once():
    whole = "\r\n".join(["The Program, version 1", "its model", *_STORY, "> ", "_" * 40, f"{E}[2A{E}[2C"])
    assert [line for line in render(whole * 3) if "paragraph" in line] == _STORY


@pytest.mark.parametrize("between", [f"{E}[H{E}[2J{E}[3J", f"{E}c", "\r\n"], ids=["clear", "respawn", "nothing"])
def test_a_plain_program_that_prints_the_same_twice_is_shown_twice(between):
    assert render("\r\n".join(_STORY), between, "\r\n".join(_STORY)) == _STORY * 2


def test_a_follower_gets_each_line_once_and_a_spinner_only_when_it_rests():
    renderer, shown = Renderer(), []
    for chunk in ["first\r\n|\r\n", f"{E}[A/\r\n", f"{E}[A-\r\n", f"{E}[Adone\r\n> ", ""]:
        shown += renderer.feed(chunk.encode()) + renderer.settled()
    assert shown == ["first", "done"]
    assert renderer.finish() == [">"]


_NUMBERS = st.sampled_from(["", "0", "1", "2", "3;5", "60;2", "999;999", "9" * 30, "?1049", ";", "0;0"])
_PIECES = st.one_of(
    st.text(max_size=4),
    st.sampled_from(["\r", "\n", "\b", "\t", "\x07", "日", "\u0301", *(E + rest for rest in ["", *"78McD]P\\["])]),
    st.builds(lambda numbers, final: f"{E}[{numbers}{final}", _NUMBERS, st.sampled_from("ABCDEFGHJKLMPSTX@dfhlmrsu")),
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(_PIECES, max_size=40).map("".join))
def test_whatever_comes_in_no_control_character_comes_out(raw):
    assert not [c for line in render(raw) for c in line if unicodedata.category(c) == "Cc" or c == "\u202e"]


def test_where_the_bytes_are_cut_makes_no_difference():
    raw = f"{E}[31m日本{E}[0m{E}]0;title{E}\\ x\r\n{E}[1A{E}[7Gé{E}(B\r\n{E}]0;t\x07end".encode()
    assert {tuple(render(raw[:cut], raw[cut:])) for cut in range(len(raw))} == {("日本 xé", "end")}
