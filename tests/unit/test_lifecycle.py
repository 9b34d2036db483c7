"""What must hold for the life-cycle decision in any situation."""

from hypothesis import given, settings
from hypothesis import strategies as st

from loopkeeper_agent.session.lifecycle import ENDINGS, Step, Wait, Wish, after_exit, delay, next_step
from loopkeeper_agent.session.record import Record
from loopkeeper_agent.session.turns import CarryOn
from loopkeeper_agent.tmux.pane import Pane
from loopkeeper_api.config import Config
from loopkeeper_api.session import Exit, RestartPolicy, State

NOW, CONFIG = 100_000.0, Config()
times = st.sampled_from([0.0, NOW - 7200, NOW - 1, NOW + 60])
stamps = st.sampled_from([None, "a", "b"])
yes_no = st.booleans()
wishes = st.builds(Wish, st.sampled_from(State), stamps, yes_no, yes_no, yes_no, st.sampled_from([None, 0.0, 7200.0]))
panes = st.none() | st.builds(Pane, run=st.sampled_from([None, 0, 1]), exit=st.none(), name=st.just("loop-x"))
records = st.builds(
    Record,
    run=st.integers(0, 1),
    cleared=yes_no,
    stopping=yes_no,
    suspended=yes_no,
    retry_at=times,
    started_at=times,
    closed_at=st.none() | times,
    restarted_at=stamps,
    failures=st.integers(0, 10_000),
).flatmap(lambda record: st.sampled_from([record, record.ended().but(stopping=record.stopping)]))


@settings(max_examples=1500)
@given(wishes, panes, records)
def test_decision_is_safe_in_any_situation(wish, pane, record):
    step, live = next_step(wish, pane, record, CONFIG, NOW), bool(pane and pane.live)
    if isinstance(step, Wait):
        assert step.seconds > 0
        assert not (wish.state is State.KILLED and pane)
    if step is Step.START:
        assert wish.state is State.RUNNING
        assert not (live or record.unended or wish.moving)
        assert wish.urgent or not NOW < record.retry_at <= NOW + CONFIG.backoff.max
        assert wish.urgent or wish.message_waits or not record.suspended
    if step is Step.DELIVER:
        assert live
        assert wish.state is State.RUNNING
    if step is Step.SUSPEND:
        assert wish.idle_for >= CONFIG.idle.suspend_after
        assert not wish.message_waits
    if live and step in ENDINGS:
        causes = [
            wish.state is State.KILLED,
            wish.state is State.RETAINED and record.closed_at == NOW - 7200,
            wish.moving and wish.idle_for is not None,
            wish.restarted_at not in (None, record.restarted_at),
            wish.idle_for == 7200,
            record.stopping,
        ]
        assert any(causes)


@given(st.none() | st.builds(Pane, run=st.just(1), dead=st.just(True), exit=st.none(), name=st.just("loop-x")), records)
def test_a_new_message_always_leads_to_a_start(pane, record):
    wish = Wish(State.RUNNING, message_waits=True, urgent=True)
    assert next_step(wish, pane, record, CONFIG, NOW) in (Step.NOTE_EXIT, Step.RESTORE, Step.START)


@given(records, st.none() | st.builds(Exit, code=st.integers(0, 255)), st.sampled_from(RestartPolicy))
def test_an_exit_is_accounted_for_once_and_waits_at_most_five_minutes(record, ended, policy):
    after = after_exit(record, ended, record.server, policy, CONFIG.backoff, NOW)
    assert not (after.unended or after.stopping)
    assert after.retry_at <= NOW + 300
    if record.stopping:
        assert (after.failures, after.suspended) == (record.failures, record.suspended)
    elif record.started_at <= NOW - 600:
        assert after.retry_at == NOW


def test_a_clock_that_is_set_back_makes_no_wait_longer():
    record, wish = Record(retry_at=NOW + 4), Wish(State.RUNNING)
    assert [next_step(wish, None, record, CONFIG, now) for now in (NOW, NOW - 3600)] == [Wait(4), Step.START]
    carry_on = CarryOn(key="k", why="", since=NOW, due=NOW + 4)
    assert [carry_on.wait(now) for now in (NOW, NOW + 5, NOW - 3600)] == [4, 0, 0]


def test_backoff_is_immediate_once_and_then_doubles():
    assert [delay(failures, CONFIG.backoff) for failures in (1, 2, 3, 4, 10, 11)] == [0, 1, 2, 4, 256, 300]
