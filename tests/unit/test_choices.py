"""Choosing a profile, a harness and a model by label and by `/loop start`."""

import pytest

from loopkeeper_api.config import parse_config
from loopkeeper_api.session import Session
from loopkeeper_operator.intake.choices import BadChoice, for_session, from_labels, from_options

CONFIG = parse_config("profiles: {backend: {repositories: [octo/api]}}")


def session(status, **spec):
    body = {"metadata": {"name": "s"}, "spec": {"workItem": "octo/api#1", **spec}, "status": status}
    return Session.model_validate(body)


@pytest.mark.parametrize(
    ("text", "choices", "rest"),
    [
        ("", {}, ""),
        ("use --force here", {}, "use --force here"),
        ("\N{EM DASH} and be brief", {}, "\N{EM DASH} and be brief"),
        ("--harness Codex --model=gpt-5.1\r\nBe brief.", {"harness": "codex", "model": "gpt-5.1"}, "Be brief."),
        ("\N{EM DASH}Profile\u00a0`backend`, please", {"profile": "backend"}, "please"),
        ("--harness cluade", {"harness": "cluade"}, ""),
    ],
)
def test_options_as_people_type_them(text, choices, rest):
    assert from_options(text, CONFIG) == (choices, rest)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("--harnes codex", "not one of its options"),
        ("--model", "--model needs"),
        ("--model\nthe text", "--model needs"),
        ("--model --harness codex", "--model needs"),
        ("--model $(id)", "--model needs"),
        ("--profile " + "x" * 64, "--profile needs"),
        ("--model a --model b", "twice"),
    ],
)
def test_options_that_cannot_be_read_say_what_would_work(text, cause):
    with pytest.raises(BadChoice, match=f"{cause}.*/loop start"):
        from_options(text, CONFIG)


def test_labels_name_a_harness_or_else_a_profile():
    labels = ["bug", "loopkeeper", "loopkeeper:claude", "Loopkeeper: Codex", "loopkeeper:backend", "other:shell"]
    assert from_labels(labels, CONFIG, CONFIG.github) == {"harness": "codex", "profile": "backend"}
    config = parse_config("github: {needsInputLabel: 'loopkeeper:waiting'}")
    assert from_labels(["loopkeeper:waiting", "loopkeeper:"], config, config.github) == {}


def test_a_choice_corrects_a_session_until_it_has_started():
    assert for_session(session({}, profile="codx"), {"harness": "codex"}, CONFIG) == {
        "profile": None,
        "harness": "codex",
    }
    started = session({"harness": "claude", "profile": "backend"})
    assert for_session(started, {"profile": "Backend", "model": "opus"}, CONFIG) == {"model": "opus"}
    with pytest.raises(BadChoice, match="started with the harness claude"):
        for_session(started, {"harness": "codex"}, CONFIG)
