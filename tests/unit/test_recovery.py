"""Which orders are still open when a lost record is made again."""

from datetime import UTC, datetime

import pytest

from loopkeeper_agent.delivery.ledger import LedgerEntry
from loopkeeper_agent.delivery.queue import DELIVERED
from loopkeeper_agent.harness.base import Conversation
from loopkeeper_agent.session.recovery import recovered
from loopkeeper_agent.session.spec import follow_spec
from loopkeeper_api import labels
from loopkeeper_api.config import Config
from loopkeeper_api.session import Session

SENT = 1000


def at(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def record(state="running", annotations=None, **observed):
    placed = {"nodeName": "n", "claim": 1}
    session = Session.model_validate(
        {
            "metadata": {"name": "s", "generation": 2, "annotations": annotations or {}},
            "spec": {"workItem": "o/r#1", "state": state},
            "status": placed | {"observed": placed | {"generation": 2, "activity": "Busy"} | observed},
        }
    )
    ledger = {"m": LedgerEntry(id="m", run=1, at=SENT, end=DELIVERED)}
    return follow_spec(recovered(session, ledger, Conversation(), None, ""), session, "n", Config(), SENT + 60)


def test_close_ends_the_turn_unless_the_agent_has_acted_on_it():
    assert record("retained", generation=1).interrupting
    assert not record("retained").interrupting
    assert not record("running", generation=1).interrupting


@pytest.mark.parametrize(
    ("stamp", "observed", "is_open"),
    [
        (at(SENT + 5), {}, True),
        (at(SENT + 5), {"lastTurn": {"outcome": "Answered", "endedAt": at(SENT - 1)}}, True),
        (at(SENT + 5.5), {"lastTurn": {"outcome": "Interrupted", "endedAt": at(SENT + 5)}}, False),
        (at(SENT - 5), {}, False),
        (at(SENT + 5), {"activity": None}, False),
        ("now", {}, False),
    ],
)
def test_interrupt_is_open_if_no_turn_has_begun_or_ended_since(stamp, observed, is_open):
    assert (record(annotations={labels.INTERRUPTED_AT: stamp}, **observed).interrupted_at != stamp) is is_open
