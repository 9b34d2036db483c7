"""What a session has used, and its budget."""

import pytest

from tests.support.fake_model import Delegate, Hold, Run, Say, Together, Usage
from tests.support.harness_setup import COMPACTING


def test_usage_is_what_was_served_across_a_subagent_a_compaction_a_kill_and_a_new_conversation(rig, model, coder):
    coder.configure({"prices": coder.prices}, permissions="all", model=coder.model_name)
    model.usage = Usage(input=1000, cached=500, output=100)
    model.on(COMPACTING[coder.kind], Say("A summary."))  # first, since that request may quote the others
    model.on("build it", Together([Say("First this."), Run("true")]), Delegate("the small task"), Say("Built."))
    model.on("the small task", Run("true"), Say("The small task is done."))
    coder.start(prompt="build it").wait(lambda: len(model.requests) >= 5, "the subagent")
    one_answer = coder.settle().wait_usage()["costUSD"] / len(model.served)

    coder.type("/compact")
    coder.wait_screen("A summary." if coder.kind == "opencode" else "ompacted")
    coder.wait_usage()
    coder.kill()
    rig.kill("node-agent")
    coder.tell("after a kill")
    before = coder.conversation
    coder.new_conversation()
    coder.wait(lambda: coder.conversation != before, "the new conversation")
    coder.tell("in the new one")
    coder.wait_usage()
    cost = pytest.approx(one_answer * len(model.served), rel=0.02)
    coder.wait(lambda: coder.observed["usage"]["costUSD"] == cost, cost)
    assert one_answer > 0


@pytest.mark.parametrize("runner", ["tmux", pytest.param("process", marks=pytest.mark.long)])
def test_turn_that_passes_the_budget_is_interrupted_and_a_higher_one_carries_on(model, coder, phone, runner):
    config = {"runner": runner, "prices": coder.prices, "budget": {"perSession": 1}}
    phone.configure(config, permissions="all", model=coder.model_name)
    dear = Usage(output=100_000)
    model.on("Spend it", Run("true"), Run("sleep 600", usage=dear), Hold())
    if coder.kind == "opencode":  # it counts an answer only when that answer's commands have ended
        model.on("Spend it", Run("true", usage=dear), Hold())
    model.on("the budget was spent", Say("It is finished."))
    phone.hand_over("Spend it")
    phone.wait_for("failure", "/loop budget")
    phone.wait_stage("NeedsYou", "OverBudget")
    assert not coder.commands("600")
    assert len(model.requests) == 2 or (coder.kind, len(model.requests)) == ("opencode", 1)
    assert 1 < coder.wait_usage()["costUSD"] < 5
    phone.say("/loop budget 5")
    phone.wait_for("reply", "It is finished.")
    coder.wait_usage()


@pytest.mark.long
def test_budget_for_a_model_with_no_price_is_refused_by_name_until_it_has_one(model, coder, phone):
    phone.configure({"budget": {"perSession": 1}}, permissions="all", model="house-model")
    model.usage = Usage(input=100_000)
    model.on("Spend it", Run("sleep 600"))
    phone.hand_over("Spend it")
    phone.wait_for("failure", "house-model", "prices")
    model.on("Spend it", Say("It is finished."), Say("It is finished."))
    coder.configure_more({"prices": {"house-model": {"input": 1, "output": 1}}})
    phone.wait_for("reply")
    assert coder.wait_usage()["costUSD"] == pytest.approx(model.total.input / 1e6)
