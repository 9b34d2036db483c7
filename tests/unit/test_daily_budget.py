"""budget.perDay: the sum, and which sessions are told."""

import asyncio

from loopkeeper_api.runtime.kube import MESSAGES, SESSIONS
from tests.support.simulated_operator import SimulatedOperator


def spend(operator, number, dollars):
    day = {"date": operator.clock.now().date().isoformat(), "costUSD": dollars}
    operator.report(number, pane="Live", activity="Busy", usage={"day": day})


def test_the_sum_outlasts_sessions_and_the_operator_and_ends_at_midnight():
    operator = SimulatedOperator({"budget": {"perDay": 10}})
    for number in (1, 2, 3):
        operator.start(number)
        spend(operator, number, 2)
    operator.remove(SESSIONS, "s1")
    asyncio.run(operator.spending.save())
    operator.restart()
    assert operator.spending.today == 6

    operator.start(1)
    spend(operator, 1, 3)  # its directory has gone on counting
    assert operator.spending.today == 7
    operator.remove(SESSIONS, "s2")
    operator.start(2)
    spend(operator, 2, 1)  # its directory was lost
    assert (operator.spending.today, operator.having("over_daily_budget")) == (8, [])
    spend(operator, 3, 4)
    assert operator.having("over_daily_budget") == [1, 2, 3]
    assert operator.start(4).over_daily_budget

    asyncio.run(operator.spending.save())
    operator.writes.clear()
    operator.restart()
    assert not operator.writes
    operator.clock.advance(24 * 3600)
    operator.budget.check()
    operator.settle()
    assert (operator.spending.today, operator.having("over_daily_budget")) == (0, [])
    spend(operator, 3, 1)
    assert operator.spending.today == 1


def test_only_sessions_with_work_are_written_at_once():
    config = {"maxSessionsPerNode": 100}
    operator = SimulatedOperator(config | {"budget": {"perDay": 1}})
    for number in range(1, 41):
        operator.start(number)
        operator.report(number, **({"pane": "Live"} if number <= 20 else {"pane": "Dead", "suspended": True}))
    spend(operator, 1, 2)
    assert operator.having("over_daily_budget") == [1]
    for number in (20, 40):
        operator.put(MESSAGES, f"m{number}", {"spec": {"session": f"s{number}", "text": "go on"}})
    operator.settle()
    assert operator.having("over_daily_budget") == [1, 20, 40]

    def release_all():
        while operator.budget.release_next():
            operator.settle()

    release_all()
    assert operator.having("over_daily_budget") == [*range(1, 21), 40]
    operator.configure(config | {"budget": {"perDay": 5}})
    assert operator.having("over_daily_budget") == list(range(2, 20))
    release_all()
    assert operator.having("over_daily_budget") == []
