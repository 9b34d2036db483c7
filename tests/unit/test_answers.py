import pytest

from loopkeeper_api.answers import Answer, NotAnAnswer, read_answer
from loopkeeper_api.masking import masked
from loopkeeper_api.turns import Question

CHOICE = Question(id="q", kind="Choice", text="Which?", options=["Redis", "Postgres", "Deny by default"])


@pytest.mark.parametrize("kind", ["Permission", "Plan"])
def test_only_the_word_allow_grants(kind):
    question = Question(id="q", kind=kind, text="May I?")
    assert read_answer(question, " Allow.\r\n") == Answer(True)
    assert read_answer(question, "allow  always") == Answer(True, always=True)
    assert read_answer(question, "deny: too broad\nsplit it") == Answer(False, text="too broad\nsplit it")
    for text in ("yes", "1", "allow nothing", "allowed?", "do not allow", "denying", ""):
        with pytest.raises(NotAnAnswer, match="allow, allow always, or deny"):
            read_answer(question, text)


@pytest.mark.parametrize(
    ("text", "chosen"),
    [("2", "Postgres"), ("#1, 2.", "Redis, Postgres"), ("deny by default", "Deny by default"), ("SQLite", "SQLite")],
)
def test_choice_takes_numbers_or_words(text, chosen):
    assert read_answer(CHOICE, text) == Answer(True, text=chosen)


@pytest.mark.parametrize("text", ["4", "0", "allow"])
def test_choice_refuses_what_is_none(text):
    with pytest.raises(NotAnAnswer):
        read_answer(CHOICE, text)


def test_masking_hides_known_values_and_tokens_and_nothing_after_them():
    key = "-----BEGIN RSA PRIVATE KEY-----\n" + "QUJD" * 16 + "\nQQ==\n-----END RSA PRIVATE KEY-----"
    text = f"a hunter2hunter2 b ghp_{'x' * 36} c {key} d https://me:pw@example.com e Authorization: Bearer abcdefgh1"
    assert masked(text, ["hunter2hunter2\n", "a"]) == (
        "a *** b *** c *** d https://me:***@example.com e Authorization: Bearer ***"
    )
    assert masked("echo -----BEGIN PRIVATE KEY----- ; rm -r /") == "echo *** ; rm -r /"
