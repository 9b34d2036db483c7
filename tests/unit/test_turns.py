"""The table of failed turns, budgets and timers."""

from types import SimpleNamespace

import pytest

from loopkeeper_agent.harness.base import Conversation, Look
from loopkeeper_agent.harness.reading import EndedTurn, Tokens
from loopkeeper_agent.runners.process import Process
from loopkeeper_agent.session import budget, turns
from loopkeeper_agent.session.budget import Limits
from loopkeeper_agent.session.observation import Observation
from loopkeeper_agent.session.situation import Situation
from loopkeeper_agent.session.timers import READY_WITHIN, Timers
from loopkeeper_agent.session.turns import TurnLog
from loopkeeper_api.config import Config, parse_config
from loopkeeper_api.session import Activity, Session
from loopkeeper_api.turns import TurnFailure, TurnOutcome

NOW, CONFIG = 1_800_000_000.0, Config()


def end(log, at, failure=None, words="the error", outcome=None, **more):
    outcome = outcome or (TurnOutcome.FAILED if failure else TurnOutcome.ANSWERED)
    turn = EndedTurn(f"turn {at}", outcome, words, at - 0.5, at, failure=failure, **more)
    return turns.after_turn(log, turn, CONFIG.backoff, at)


def test_unavailable_model_is_tried_with_backoff_and_a_person_is_told_after_half_an_hour():
    log, at, waits, ids = TurnLog(), NOW, [], set()
    while at < NOW + turns.TELL_A_PERSON_AFTER:
        log = end(log, at, TurnFailure.MODEL_UNAVAILABLE)
        assert not log.last.needs_person
        waits.append(log.carry_on.due - at)
        ids.add(log.last.id)
        at = log.carry_on.due
    assert (waits[:4], waits[-1], len(ids)) == ([1, 2, 4, 8], 300, 1)
    log = end(log, at, TurnFailure.MODEL_UNAVAILABLE)
    assert (log.last.needs_person, log.carry_on.due) == (True, at + 300)
    assert turns.last_turn(log, at + 300, working=True).needs_person  # it does not flicker with each try
    assert turns.after_progress(log, at + 301).last is None


def test_after_the_clock_is_set_back_what_comes_next_counts_as_later():
    stopped = turns.after_stop(TurnLog(since=NOW + 3000), "Stopped.", NOW + 3600, resume=True)
    log, input_at = turns.after_clock_set_back(stopped, NOW + 3590, NOW)
    assert (log.since, input_at, turns.pending_carry_on(log, input_at).wait(NOW)) == (NOW, NOW, 0)
    assert end(log, NOW + 5, TurnFailure.OTHER).last.needs_person
    assert not turns.pending_carry_on(*turns.after_clock_set_back(stopped, NOW + 3610, NOW))  # a message replaced it
    assert turns.after_clock_set_back(stopped, NOW, NOW + 3599) == (stopped, NOW)


def test_usage_limit_carries_on_just_after_its_reset():
    log = end(TurnLog(), NOW, TurnFailure.USAGE_LIMIT, resets_at=NOW + 120)
    assert (log.last.retry_at.timestamp(), log.last.needs_person) == (NOW + 122, None)
    assert end(TurnLog(), NOW, TurnFailure.USAGE_LIMIT).carry_on.due == NOW + 60


def test_full_context_is_compacted_once_whatever_the_model_answers_meanwhile():
    log = end(TurnLog(), NOW, TurnFailure.CONTEXT_FULL)
    assert (log.carry_on.compact, log.last.needs_person) == (True, None)
    log = end(turns.after_progress(log, NOW + 1), NOW + 2, TurnFailure.CONTEXT_FULL)
    assert (log.carry_on, log.last.needs_person) == (None, True)
    assert "/loop fresh" in log.last.summary
    assert end(end(log, NOW + 3), NOW + 4, TurnFailure.CONTEXT_FULL).carry_on.compact


@pytest.mark.parametrize("failure", [TurnFailure.AUTHENTICATION_FAILED, TurnFailure.OTHER])
def test_failure_that_needs_a_person_waits_for_one_and_is_news_when_it_comes_again(failure):
    log = end(TurnLog(), NOW, failure)
    assert (log.last.needs_person, log.carry_on) == (True, None)
    assert "the error" in log.last.summary
    repaired = turns.after_repair(log, NOW + 5)
    assert (repaired.last.needs_person, repaired.carry_on.due) == (None, NOW + 5)
    assert end(repaired, NOW + 6, failure).last.id != log.last.id


def test_a_message_takes_the_place_of_carrying_on():
    log = end(TurnLog(), NOW, TurnFailure.MODEL_UNAVAILABLE)
    assert turns.pending_carry_on(log, last_input_at=NOW - 1)  # the one that led to the failed turn
    assert not turns.pending_carry_on(log, last_input_at=NOW + 1)


def test_end_of_the_turn_that_we_stopped_does_not_undo_the_plan_to_resume_it():
    log = turns.after_stop(TurnLog(), "Closed.", NOW, resume=True)
    for outcome in (TurnOutcome.INTERRUPTED, TurnOutcome.FAILED):
        assert end(log, NOW + 0.1, outcome=outcome).carry_on == log.carry_on
    assert end(log, NOW + 0.1).carry_on is None  # it had finished after all


@pytest.mark.parametrize(
    ("words", "summary"),
    [
        ("I read the code. Should retries be capped?", "Should retries be capped?"),
        ("Which one **do you want?**\n\n1. Redis\n2. Postgres\n", "Which one **do you want?**"),
        ("Why did it fail? A typo. It is fixed.", None),
        ("Changed:\n- a.py\n- b.py", None),
        ("", None),
    ],
)
def test_last_words_that_end_in_a_question_ask_for_a_person(words, summary):
    last = end(TurnLog(), NOW, words=words).last
    assert (last.summary if last.asks else None) == summary


PRICED = parse_config("prices: {m: {input: 2, cachedInput: 0.5, output: 10}}")


def spend(log, at=NOW, **usage):
    return budget.after_spending(log, usage, PRICED.prices, at)


def test_cost_is_the_programs_own_or_else_by_the_prices_and_a_new_day_starts_at_nothing():
    log = spend(TurnLog(), m=Tokens(input=1_000_000, cached=2_000_000, output=100_000))
    log = spend(log, m=Tokens(input=5, cost=0.25))
    usage = budget.usage_of(log, PRICED.prices)
    assert (usage.cost_usd, usage.day.cost_usd, usage.input_tokens) == (4.25, 4.25, 1_000_005)
    usage = budget.usage_of(spend(log, NOW + 86400, m=Tokens(output=100_000)), PRICED.prices)
    assert (usage.cost_usd, usage.day.cost_usd) == (5.25, 1)


def test_budget_holds_from_the_moment_it_is_reached_until_it_is_raised():
    log = spend(TurnLog(), m=Tokens(output=100_000))
    assert budget.hold(log, Limits(None, False), PRICED) is None
    assert "$1.00 of its $1.00" in budget.hold(log, Limits(1, False), PRICED).message
    assert budget.hold(log, Limits(5, False), PRICED) is None
    assert "perDay" in budget.hold(log, Limits(5, True), PRICED).message


@pytest.mark.parametrize("config", ["", "budget: {perDay: 50}"])
def test_budget_with_no_known_price_is_refused_by_the_models_name(config):
    limits, config = Limits(None if config else 5, False), parse_config(config)
    used = spend(TurnLog(), mystery=Tokens(input=1))
    assert budget.usage_of(used, {}).cost_usd is None
    for log, asked in ((used, limits), (TurnLog(), Limits(limits.budget, False, "mystery"))):
        hold = budget.hold(log, asked, config)
        assert (hold.reason, "mystery" in hold.message) == ("PriceUnknown", True)


def situation(activity, *, attached=False, background=False, asked=None, observed=None):
    status = {"nodeName": "n", "claim": 1, "observed": {"nodeName": "n", "claim": 1, **(observed or {})}}
    session = Session.model_validate({"metadata": {"name": "s"}, "spec": {"workItem": "o/r#1"}, "status": status})
    look = Look(Conversation(), activity, background=background)
    seen = Observation(Process(1, True, None, attached), Conversation(), look, asked=asked)
    adapter = SimpleNamespace(has_receipts=True, reports_usage=True)
    return Situation(session, CONFIG, None, adapter, seen, [], [], None, seen.in_turn, 0)


def test_coding_agent_that_never_says_what_it_does_becomes_a_problem():
    timers = Timers()
    for at in (NOW, NOW + READY_WITHIN - 1):
        timers.update(at, situation(None))
        assert timers.not_ready(at) is None
    assert timers.not_ready(NOW + READY_WITHIN).reason == "HarnessNotReady"
    timers.update(NOW + 500, situation(Activity.IDLE))
    assert timers.not_ready(NOW + 500) is None


def test_turn_with_no_progress_is_stalled_until_there_is_some_also_for_the_next_agent():
    timers, busy = Timers(), situation(Activity.BUSY)
    timers.update(NOW, busy)
    assert timers.stall(NOW + 1000, busy, progress_at=NOW + 100) == (None, 900)
    stalled, _ = timers.stall(NOW + 1900, busy, progress_at=NOW + 100)
    assert (stalled.reason, stalled.needs_person) == ("Stalled", True)
    timers, told = Timers(), situation(Activity.BUSY, observed={"lastTurn": stalled.wire()})
    timers.update(NOW + 2000, told)
    assert timers.stall(NOW + 2000, told, progress_at=NOW + 100)[0] == stalled
    assert timers.stall(NOW + 2001, told, progress_at=NOW + 2001)[0] is None


def test_only_a_harness_that_nobody_needs_counts_as_idle():
    timers = Timers()
    for needed in (
        situation(Activity.IDLE, attached=True),
        situation(Activity.IDLE, asked=object()),
        situation(Activity.BUSY, background=True),
        situation(Activity.NEEDS_INPUT),
    ):
        timers.update(NOW, situation(Activity.IDLE))
        assert timers.idle_since == NOW
        timers.update(NOW + 1, needed)
        assert timers.idle_since is None
        assert timers.stall(NOW + 9999, needed, 0)[0] is None
