"""Each way in which the model's API fails a turn, as the issue shows it."""

import time
from datetime import datetime

import pytest

from tests.support.fake_model import BadKey, NoCredit, Outage, Run, Say, TooLong, UsageLimit
from tests.support.harness_setup import COMPACTING, DUMMY_KEY, NO_RETRIES

RUNNERS = pytest.mark.parametrize("runner", ["tmux", "process"])
pytestmark = pytest.mark.long


def fail(phone, model, error, config=None, **settings):
    """In the middle of the first turn."""
    phone.configure(config, permissions="all", **NO_RETRIES[phone.coder.kind], **settings)
    model.on("Mend it", Run("true"), error)
    phone.hand_over("Mend it")


@RUNNERS
def test_outage_is_tried_again_and_the_reply_comes_after_it(model, coder, phone, runner):
    fail(phone, model, outage := Outage(), {"runner": runner})
    turn = coder.wait_turn(outcome="Failed", reason="ModelUnavailable")
    assert not turn.get("needsPerson")
    assert phone.posted("reply") == []
    model.on("the model was unavailable", Say("It is mended."))
    outage.lift()
    phone.wait_for("reply", "It is mended.")
    coder.wait_turn(outcome="Answered")
    assert phone.posted("failure") == []


def test_usage_limit_carries_on_at_the_reset_also_from_a_suspension(rig, model, coder, phone):
    coder.configure_more({"idle": {"suspendAfter": "1s"}}, permissions="all")
    if coder.kind == "claude":  # it takes note of the reset time only for a subscription
        rig.set_credentials(ANTHROPIC_API_KEY=None, CLAUDE_CODE_OAUTH_TOKEN=DUMMY_KEY)
    limit = UsageLimit(resets_at=int(time.time()) + (40 if coder.kind == "opencode" else 20))  # it waits 15 s itself
    model.on("Mend it", Run("true"), limit)
    model.on("usage limit, which has been reset", Say("It is mended."))
    phone.hand_over("Mend it")
    turn = coder.wait_turn(outcome="Failed", reason="UsageLimit")
    assert 0 <= datetime.fromisoformat(turn["retryAt"]).timestamp() - limit.resets_at <= 65
    phone.wait_stage("Queued", "UsageLimit")
    rig.wait_phase(coder.name, "Suspended")
    coder.wait(lambda: len(model.requests) > 2, "the next request")
    assert time.time() >= limit.resets_at
    phone.wait_for("reply", "It is mended.")
    assert phone.posted("failure") == []


@pytest.mark.parametrize("error", [BadKey, NoCredit])
def test_refused_key_is_told_once_and_a_new_one_carries_on(rig, model, coder, phone, error):
    fail(phone, model, error())
    phone.wait_for("failure", "credentials")
    phone.wait_stage("NeedsYou", "AuthenticationFailed")
    assert phone.posted("reply") == []
    model.on("broke off with an error", Say("It is mended."))
    key = f"{DUMMY_KEY}-new"
    rig.set_credentials(ANTHROPIC_API_KEY=key, OPENAI_API_KEY=key)
    phone.wait_for("reply", "It is mended.")
    assert model.requests[-1].key == key
    assert len(phone.posted("failure")) == 1


@RUNNERS
def test_full_context_is_compacted_once_and_then_needs_a_fresh_conversation(model, coder, phone, runner):
    model.on(COMPACTING[coder.kind], TooLong())
    model.on("it has been compacted", TooLong())
    fail(phone, model, full := TooLong(then=Say("It is mended.")), {"runner": runner})
    phone.wait_for("failure", "/loop fresh")
    phone.wait_stage("NeedsYou", "ContextFull")
    assert model.conversation(COMPACTING[coder.kind])
    assert phone.posted("reply") == []
    before = coder.conversation
    full.lift()
    phone.say("/loop fresh")
    phone.wait_for("reply", "It is mended.")
    assert coder.conversation != before


def test_unknown_model_is_named_on_the_issue(model, coder, phone):
    model.unknown_models.add("no-such-model")
    phone.configure(model="no-such-model", **NO_RETRIES[coder.kind])
    phone.hand_over("Mend it")
    phone.wait_for("failure", "no-such-model")
    phone.wait_stage("NeedsYou", "TurnFailed")
