from hypothesis import given
from hypothesis import strategies as st

from loopkeeper_agent.node.slots import Slots

NORMAL = (0, 0.0)


def full_node(limit=2):
    woken = []
    slots = Slots(lambda: limit, woken.append)
    for number in range(limit):
        assert slots.take(f"old{number}", NORMAL)
    return slots, woken


def test_freed_slot_goes_by_priority_and_then_by_age():
    slots, woken = full_node()
    ranks = {"young": (0, 20.0), "old": (0, 10.0), "urgent": (-5, 30.0)}
    assert [slots.take(item, rank) for item, rank in ranks.items()] == [False] * 3
    for leaving, starting in (("old0", "urgent"), ("old1", "old"), ("urgent", "young")):
        woken.clear()
        slots.release(leaving)
        assert woken == [starting]
        assert not slots.take("newcomer", (0, 99.0))
        assert slots.take(starting, ranks[starting])


def test_session_that_was_idle_longest_gives_way_and_only_one_for_each_that_waits():
    slots, woken = full_node(3)
    slots.keep("old0", idle_since=200)
    slots.keep("old1", idle_since=100)
    assert not slots.is_wanted_back("old1")
    assert not slots.take("new", NORMAL)
    assert woken == ["old1"]
    assert [slots.is_wanted_back(f"old{n}") for n in range(3)] == [False, True, False]
    slots.leaving("old1")
    assert not slots.is_wanted_back("old0")
    slots.release("old1")
    assert slots.take("new", NORMAL)
    assert not slots.is_wanted_back("old0")


def test_session_that_gets_work_or_a_waiter_that_leaves_ends_the_request():
    slots, _ = full_node()
    slots.keep("old0", idle_since=1)
    slots.keep("old1", idle_since=2)
    slots.take("new", NORMAL)
    slots.keep("old0")
    assert (slots.is_wanted_back("old0"), slots.is_wanted_back("old1")) == (False, True)
    slots.release("new")
    assert not slots.is_wanted_back("old1")


@given(st.integers(0, 3), st.lists(st.tuples(st.booleans(), st.sampled_from("abcde"), st.integers(-1, 1))))
def test_no_more_start_than_the_limit(limit, actions):
    slots, running = Slots(lambda: limit, lambda _: None), set()
    for wants, item, priority in actions:
        if not wants:
            slots.release(item)
            running.discard(item)
        elif slots.take(item, (priority, 0.0)):
            running.add(item)
        assert len(running) <= limit
