"""Placement and capacity: who starts where and when, and who makes room."""

import pytest

from loopkeeper_api.runtime.kube import SESSIONS
from tests.support.simulated_operator import SimulatedOperator

BUSY = {"pane": "Live", "activity": "Busy"}
ASLEEP = {"pane": "Dead", "suspended": True}
WAKING = ASLEEP | {"waiting": {"reason": "ProfileFull", "message": "it waits"}}
FAILED = {"pane": "Absent", "problem": {"reason": "CheckoutFailed", "message": "git says no"}}
PROFILES = {
    "backend": {"repositories": ["octo/api"], "harness": "codex", "priority": 5},
    "rest": {"repositories": ["octo/*"]},
    "secret": {"repositories": ["corp/vault"]},
}


def limited(sessions, **more):
    return {"profiles": {"backend": {"repositories": ["octo/api"], "maxSessions": sessions}}, **more}


def test_sessions_spread_and_a_second_resource_for_an_item_waits_for_the_first():
    operator = SimulatedOperator(nodes="ab")
    assert [operator.start(number).node_name for number in (1, 2, 3)] == ["a", "b", "a"]
    assert operator.start(4, workItem="Octo/API#2").stage_reason == "Conflict"
    operator.change(2, state="retained")
    assert (operator.status(4).node_name, operator.status(4).claim, operator.status(2).node_name) == ("b", 2, None)
    assert operator.status(4).tmux_session == operator.status(2).tmux_session


@pytest.mark.parametrize("restart", [False, True])
def test_waiting_sessions_start_by_priority_and_then_by_age(restart):
    operator = SimulatedOperator({"maxSessionsPerNode": 1, "profiles": PROFILES})
    operator.start(1)
    operator.start(2, "octo/web")
    operator.start(3, "octo/web", nodeName="a")
    operator.start(4)
    operator.start(5, "octo/web", priority=9, nodeName="a")
    operator.start(6, "octo/web", priority=-1)
    operator.start(7, "octo/web")
    operator.change(7, priority=1)
    if restart:
        operator.restart()
    for leaving, next_one in zip((1, 5, 4, 7, 2, 3), (5, 4, 7, 2, 3, 6), strict=True):
        assert operator.status(next_one).stage == "Queued"
        operator.remove(SESSIONS, f"s{leaving}")
        assert operator.having("node_name") == [next_one]


def test_a_failed_session_holds_no_slot():
    operator = SimulatedOperator(limited(1, maxSessionsPerNode=1))
    operator.start(1)
    assert not operator.start(2).node_name
    operator.report(1, **FAILED)
    assert operator.status(2).node_name and operator.status(1).stage_reason == "CheckoutFailed"
    operator.report(1, pane="Absent", waiting={"reason": "CheckingOut", "message": "it tries again"})
    assert operator.having("slot_wait") == [1]


def test_a_waiting_session_goes_where_one_has_been_idle_longest():
    operator = SimulatedOperator({"maxSessionsPerNode": 1}, nodes="abc")
    for number in (1, 2, 3):
        operator.start(number)
        operator.report(number, **BUSY)
    operator.idle(3)
    operator.idle(2)
    assert [operator.start(number).node_name for number in (4, 5, 6)] == ["c", "b", None]
    operator.report(3, **ASLEEP)
    assert not operator.status(6).node_name
    operator.idle(1)
    assert operator.status(6).node_name == "a"


def test_a_profile_has_its_limit_across_nodes_and_its_idle_sessions_make_room():
    operator = SimulatedOperator(limited(2), nodes="ab")
    for number in (1, 2):
        operator.start(number)
        operator.report(number, **BUSY)
    assert "Profile backend is at its maxSessions (2)" in operator.start(3).note
    assert operator.start(9, "octo/web").node_name

    operator.idle(2)
    operator.idle(1)
    assert operator.having("yield_slot") == [2]
    writes = len(operator.writes)
    operator.report(2, **ASLEEP)
    assert operator.status(3).node_name and "s1" not in operator.writes[writes:]
    assert (operator.having("yield_slot"), operator.having("slot_wait")) == ([], [2])

    operator.idle(3)
    operator.restart()
    assert operator.having("yield_slot") == []  # the one that sleeps asks for nothing
    operator.report(2, **WAKING)
    assert (operator.status(2).stage, operator.having("yield_slot")) == ("Queued", [1])
    operator.report(1, **BUSY)
    assert operator.having("yield_slot") == [3]
    operator.report(3, **ASLEEP)
    assert (operator.having("yield_slot"), operator.having("slot_wait")) == ([], [3])
    assert operator.status(2).stage == "Working"
    operator.configure(limited(None))
    assert operator.having("slot_wait") == []


def test_one_that_waits_for_its_node_does_not_hold_up_its_profile():
    operator = SimulatedOperator(limited(1, maxSessionsPerNode=1))
    operator.start(1, nodeName="away")
    operator.start(9, "octo/web")
    operator.start(2)
    operator.start(3, priority=1)
    operator.remove(SESSIONS, "s9")
    assert operator.having("node_name") == [3]


def test_a_profile_is_resolved_once():
    operator = SimulatedOperator({"profiles": PROFILES})
    assert [(s.profile, s.harness) for s in (operator.start(1), operator.start(2, profile="REST"))] == [
        *(("backend", "codex"), ("rest", "claude"))
    ]
    assert operator.start(3, "other/repo").profile is None
    operator.configure({"profiles": PROFILES | {"backend": {"repositories": ["other/repo"]}}})
    assert [operator.status(number).profile for number in (1, 2, 3)] == ["backend", "rest", None]


@pytest.mark.parametrize(
    ("spec", "reason", "words"),
    [
        ({"profile": "secret"}, "ProfileRefused", "is for other repositories; octo/api can use: backend, rest"),
        ({"profile": "bakend"}, "UnknownProfile", 'profile "bakend" in the config'),
        ({"harness": "cluade"}, "UnknownHarness", "known: claude, codex, opencode, shell"),
    ],
)
def test_a_choice_that_cannot_be_met_names_its_cause_and_can_be_corrected(spec, reason, words):
    operator = SimulatedOperator({"profiles": PROFILES})
    status = operator.start(1, **spec)
    assert (status.stage, status.stage_reason, status.node_name, status.profile) == ("NeedsYou", reason, None, None)
    assert words in status.note
    operator.change(1, **dict.fromkeys(spec))
    assert operator.status(1).profile == "backend"


def test_a_tie_holds_back_only_the_new_sessions_that_it_concerns():
    operator = SimulatedOperator()
    operator.start(1)
    tied = {"one": {"repositories": ["octo/a*"]}, "two": {"repositories": ["octo/*i"]}}
    operator.configure({"profiles": tied})
    assert operator.start(2).stage == "NeedsYou" and "octo/a* of one and octo/*i of two" in operator.status(2).note
    operator.start(3, "octo/app")
    assert operator.having("node_name") == [1, 3]
    operator.configure({"profiles": {"one": tied["one"]}})
    assert operator.status(2).profile == "one"


def test_an_upgrade_writes_each_session_once():
    operator = SimulatedOperator({"maxSessionsPerNode": 4})
    for number, report in enumerate([BUSY, ASLEEP, FAILED, {"pane": "Live", "activity": "Idle"}, BUSY, BUSY], 1):
        operator.start(number)
        operator.report(number, **report)
    operator.change(6, state="retained")
    for number in (7, 8):
        operator.start(number)
    for body in operator.bodies[SESSIONS].values():
        body["status"] = {k: v for k, v in body["status"].items() if k not in ("stage", "stageReason", "note")}
    operator.writes.clear()
    operator.restart()
    operator.restart()
    assert sorted(operator.writes) == [f"s{number}" for number in range(1, 9)]
