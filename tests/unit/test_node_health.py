"""When a node counts as silent or gone."""

import pytest

from loopkeeper_api import labels
from loopkeeper_api.runtime.kube import LEASES, NODES
from loopkeeper_operator.scheduling.nodes import Health
from tests.support.simulated_operator import SimulatedOperator


@pytest.fixture
def operator():
    operator = SimulatedOperator({"rescheduleAfter": "10s"}, nodes="ab")
    assert operator.start(1).node_name == "a"
    operator.report(1, pane="Live", activity="Busy")
    return operator


def test_a_node_that_stops_renewing_is_silent_and_then_loses_its_sessions(operator):
    operator.wait(38, renewing="b")
    assert operator.status(1).stage == "Working"
    operator.wait(2, renewing="b")
    assert (operator.status(1).phase, operator.status(1).stage, operator.status(1).node_name) == (
        *("Unknown", "NeedsYou", "a"),
    )
    operator.wait(10, renewing="b")
    assert operator.status(1).node_name == "b"


@pytest.mark.parametrize("seconds", [30, 38, 48, 58, 600])
@pytest.mark.parametrize("how", ["refusing", "frozen"])
def test_no_healthy_node_loses_a_session_while_the_api_server_is_away(operator, how, seconds):
    writes = len(operator.writes)
    if how == "frozen":
        operator.clock.advance(seconds)
    else:
        operator.away = True
        operator.wait(seconds)
        operator.away = False
    operator.wait(14, renewing="b")  # the other agent takes longer to get through
    operator.wait(60, renewing="ab")
    assert len(operator.writes) == writes and operator.status(1).node_name == "a"


def test_an_operator_that_starts_after_an_outage_gives_the_nodes_time(operator):
    operator.clock.advance(600)
    operator.restart()
    operator.wait(40, renewing="b")
    assert operator.status(1).node_name == "a"


def test_an_outage_does_not_revive_a_silent_node(operator):
    operator.wait(42, renewing="b")
    operator.away = True
    operator.wait(100)
    operator.away = False
    operator.wait(2, renewing="b")
    assert operator.health.health("a") is Health.SILENT
    operator.wait(80, renewing="b")
    assert operator.status(1).node_name == "b"


def test_a_lease_that_cannot_be_read_costs_its_node_no_session(operator):
    operator.renew("a", **{labels.ACTIVE: "{"})
    operator.wait(200, renewing="b")
    assert (operator.status(1).node_name, operator.status(1).stage_reason) == ("a", "NodeSilent")


def test_nodes_that_have_left_are_forgotten(operator):
    for number in range(20):
        operator.put(NODES, f"spot-{number}", {})
        operator.renew(f"spot-{number}")
        operator.remove(NODES, f"spot-{number}")
        operator.start(100 + number, nodeName=f"typo-{number}")
    operator.wait(610, renewing="ab")
    assert operator.health._records.keys() == {"a", "b"}
    assert len(operator.bodies[LEASES]) == 2
