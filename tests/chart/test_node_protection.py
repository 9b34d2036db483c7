"""Which annotations a node ends up with. tests/e2e shows the same on real nodes."""

from hypothesis import given, settings
from hypothesis import strategies as st

from loopkeeper_operator.scheduling.protection import MARKS, changes

AUTOSCALER, KARPENTER = MARKS


def _after(annotations, namespace, needed):
    patched = annotations | changes(annotations, namespace, needed)
    return {key: value for key, value in patched.items() if value is not None}


@settings(derandomize=True, database=None, deadline=None)
@given(
    admins=st.dictionaries(st.sampled_from([*MARKS, "other"]), st.sampled_from(["true", "false"])),
    steps=st.lists(st.tuples(st.sampled_from(["a", "b", "a-b"]), st.booleans())),
)
def test_a_node_is_marked_while_any_release_needs_it_and_is_then_as_the_admin_had_it(admins, steps):
    annotations, needs = admins, {}
    for namespace, needed in steps:
        annotations = _after(annotations, namespace, needed)
        needs[namespace] = needed
        assert not any(changes(annotations, *need) for need in needs.items())
        if any(needs.values()):
            assert annotations.items() >= (dict.fromkeys(MARKS, "true") | admins).items()
        else:
            assert annotations == admins


def test_a_mark_that_the_admin_changed_stays():
    annotations = _after({}, "a", True) | {KARPENTER: "false"}
    assert _after(annotations, "a", False) == {KARPENTER: "false"}


def test_a_mark_that_was_removed_comes_back():
    annotations = _after({}, "a", True)
    del annotations[AUTOSCALER]
    assert changes(annotations, "a", True) == {AUTOSCALER: "true"}
