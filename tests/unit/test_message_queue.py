"""The agent's queue and ledger, on a file in memory and a clock that stands still."""

import asyncio

import pytest

from loopkeeper_agent.delivery import ledger as ledgers
from loopkeeper_agent.delivery.input import Input, prompt
from loopkeeper_agent.delivery.ledger import Ledger
from loopkeeper_agent.delivery.queue import DELIVERED, UNCONFIRMED, MessageQueue
from loopkeeper_agent.harness.base import Receipt
from loopkeeper_api.message import Message
from loopkeeper_api.session import Session
from loopkeeper_api.turns import Reply
from tests.support.clock import FakeClock

run = asyncio.run


def session(uid="s1", generation=1, **spec):
    metadata = {"name": "s", "uid": uid, "generation": generation}
    return Session.model_validate({"metadata": metadata, "spec": {"workItem": "octo/repo#1", **spec}})


def message(name, sequence=1, uid=None, session_uid="s1", **status):
    return Message.model_validate(
        {
            "metadata": {"name": name, "uid": uid or name},
            "spec": {"session": "s", "text": f"text of {name}"},
            "status": {"sequence": sequence, "sessionUID": session_uid, **status},
        }
    )


class Node:
    """The file, the status writer and the history in one."""

    def __init__(self):
        self.lines, self.reports, self.clock = [], {}, FakeClock()
        self.restart()

    def restart(self):
        self.reports, self.ledger = {}, Ledger(self)
        run(self.ledger.load())
        self.queue = MessageQueue(self.ledger, self, self, self.clock)

    def waiting(self, *messages, of=None, own=()):
        of = of or session()
        return run(self.queue.waiting(of, [*own, *self.queue.inputs(of, messages)], takes_messages=True))

    def deliver(self, input, receipt=Receipt.RECEIVED, **options):
        run(self.queue.begin(input, 1, None))
        run(self.queue.settle(session(), input, receipt, **options))

    async def read(self):
        return [line.encode() for line in self.lines]

    async def append(self, line):
        self.lines.append(line)

    async def replace(self, lines):
        self.lines = lines

    def message(self, name, report):
        self.reports[name] = report

    async def emit(self, *_, **__):
        pass


@pytest.fixture
def node():
    return Node()


def names(inputs):
    return [each.name for each in inputs]


def test_order_is_by_number_and_stops_at_a_message_for_a_newer_spec(node):
    messages = [message("c", 3, sessionGeneration=2), message("b", 2), message("a", 1), message("d", 4)]
    assert names(node.waiting(*messages, message("other", session_uid="s0"))) == ["a", "b"]
    assert names(node.waiting(*messages, of=session(generation=2))) == ["a", "b", "c", "d"]


def test_delivered_message_is_known_after_a_restart_and_a_restore(node):
    node.deliver(*node.waiting(message("a")))
    node.restart()
    assert node.waiting(message("a", uid="new", session_uid="s2"), of=session("s2")) == []
    assert node.reports["a"].progress == DELIVERED


def test_deleted_message_that_is_in_flight_stays_ahead_until_its_fate_is_known(node):
    [first] = node.waiting(message("a"))
    run(node.queue.begin(first, 1, None))
    gone, following = node.waiting(message("b", 2))
    assert (gone.id, gone.withdrawn, following.name) == (first.id, True, "b")
    run(node.queue.settle(session(), gone, Receipt.MISSING))
    assert names(node.waiting(message("b", 2))) == ["b"]


def test_failed_message_goes_again_when_it_is_made_anew_but_not_when_it_is_restored(node):
    for _ in range(5):
        node.deliver(*node.waiting(message("a")), Receipt.MISSING, refused=True)
    assert node.waiting(message("a")) == []
    assert node.reports["a"].progress.reason == "NotAccepted"
    assert not node.reports["a"].is_about(message("a", uid="again"))
    assert node.waiting(message("a", uid="restored", session_uid="s2"), of=session("s2")) == []
    node.deliver(*node.waiting(message("a", uid="again")), Receipt.MISSING, refused=True)
    assert names(node.waiting(message("a", uid="again"))) == ["a"]


def test_what_the_operator_adds_is_delivered_and_changes_no_identity(node):
    [plain], [enriched] = node.waiting(message("a")), node.waiting(message("a", uid="b", text="with its thread"))
    assert (enriched.id, enriched.text) == (plain.id, "with its thread")
    assert node.waiting(message("merged", text="")) == []
    assert node.reports["merged"].progress == DELIVERED


def test_reply_outlasts_a_restart_until_the_status_has_it(node):
    [input] = node.waiting(message("a"))
    run(node.queue.begin(input, 1, None))
    run(node.queue.add_reply([input.id], Reply(turn="t1", text="Done.")))
    assert "a" not in node.reports  # it has no receipt yet
    run(node.queue.settle(session(), input, Receipt.RECEIVED))
    node.clock.advance(86400)
    node.restart()
    assert (node.reports["a"].progress.reply, node.reports["a"].progress.turn) == ("Done.", "t1")
    node.reports["a"].written()
    node.waiting()
    node.restart()
    assert node.reports == {}


def test_reply_is_not_taken_back_while_the_watch_lags(node):
    [input] = node.waiting(message("a"))
    node.deliver(input)
    run(node.queue.add_reply([input.id], Reply(turn="t1", text="Done.")))
    node.reports["a"].written()
    node.waiting(message("a"))
    assert node.reports["a"].progress.reply == "Done."


def test_only_what_was_pasted_just_before_a_death_is_doubted(node):
    early, late = node.waiting(message("early"), message("late", 2))
    node.deliver(early)
    node.clock.advance(10)
    node.deliver(late)
    run(node.queue.doubt_last(1, node.clock.time() + 1))
    assert [node.reports[name].progress for name in ("early", "late")] == [DELIVERED, UNCONFIRMED]


def test_ledger_stays_bounded_and_keeps_the_prompt_and_the_newest(node):
    [first] = prompt(session(prompt="the prompt"), 0)
    node.deliver(first)

    async def many():
        for number in range(ledgers.KEPT * 4):
            input = Input(f"{number:016}", "text", "title", name=f"m{number}")
            await node.queue.begin(input, 1, None)
            await node.queue.finish(session(), input, DELIVERED)
            assert len(node.lines) <= ledgers.KEPT * 3

    run(many())
    node.restart()
    assert node.waiting(own=[first]) == []
    newest = [f"{number:016}" for number in range(ledgers.KEPT * 3, ledgers.KEPT * 4)]
    assert set(newest) <= node.ledger.entries.keys()
