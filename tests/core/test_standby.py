import signal
from pathlib import Path

import pytest

from loopkeeper_operator.leadership import Candidate
from tests.support.echo import Echo
from tests.support.standby import Operators
from tests.support.waiting import until


def lease(version, holder, seconds=4):
    return {
        "metadata": {"resourceVersion": version},
        "spec": {"holderIdentity": holder, "leaseDurationSeconds": seconds},
    }


def test_a_standby_waits_until_it_has_seen_the_lease_unchanged_for_the_holders_time():
    standby = Candidate("b", 2)
    assert not standby.may_hold(lease("1", "a"), asked=0, answered=3)
    assert not standby.may_hold(lease("1", "a"), asked=6.9, answered=20)
    assert not standby.may_hold(lease("2", "a"), asked=30, answered=30)
    assert standby.may_hold(lease("2", "a"), asked=34, answered=34)


def test_a_released_or_own_lease_is_taken_at_once_and_a_deleted_one_is_not():
    standby = Candidate("b", 2)
    assert standby.may_hold(lease("1", None), 0, 0) and standby.may_hold(lease("2", "b"), 0, 0)
    assert not standby.may_hold(None, 5, 5)
    assert standby.may_hold(None, 7, 7)


def _pending_signals(process):
    fields = dict(line.split(":\t") for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    return {number for number in signal.Signals if int(fields["ShdPnd"], 16) >> (number - 1) & 1}


@pytest.mark.long
def test_a_frozen_operator_is_replaced_and_never_runs_again(rig, item, repo):
    with Operators(rig, lease_seconds=6) as operators:
        first = operators.start("first")
        item.start().wait_reason("Posted", "Announced")
        second = operators.start("second")
        item.send("one")
        item.wait_messages(["one"])
        assert operators.leader == "first"

        first.send_signal(signal.SIGSTOP)
        item.send("two")
        rig.apply(f"github:{repo}#16")
        until(lambda: operators.leader == "second", "the standby to take over")
        assert signal.SIGALRM in _pending_signals(first)
        first.send_signal(signal.SIGCONT)
        assert first.wait(60) == -signal.SIGALRM

        item.wait_messages(["one", "two"])
        Echo(rig, f"github:{repo}#16").wait_reason("Posted", "Announced")
        assert [len(rig.github.comments(repo, number)) for number in (15, 16)] == [1, 1]
        second.terminate()
        assert second.wait(60) == 0 and operators.leader is None
