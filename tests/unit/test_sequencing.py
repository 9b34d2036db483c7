from loopkeeper_api.config import Config
from loopkeeper_api.message import Message
from loopkeeper_api.meta import now
from loopkeeper_api.session import Session
from loopkeeper_operator.messages.sequencing import Sequencer


def test_at_most_a_thousand_wait_and_the_newest_fail_with_the_reason():
    session = Session.model_validate({"metadata": {"name": "s"}, "spec": {"workItem": "o/r#1", "paused": True}})
    made = now()
    messages = [
        Message.model_validate(
            {
                "metadata": {"name": f"m{n}", "resourceVersion": str(n), "creationTimestamp": made},
                "spec": {"session": "s", "text": "hello"},
            }
        )
        for n in range(1002, 0, -1)
    ]
    statuses = {m.name: status for m, status in Sequencer("s", session, messages, Config(), made).statuses()}
    assert [statuses[f"m{n}"].sequence for n in range(1, 1003)] == [*range(1, 1001), None, None]
    assert [name for name, status in statuses.items() if status.phase == "Failed"] == ["m1001", "m1002"]
    assert (statuses["m1001"].reason, statuses["m1001"].message[:21]) == ("TooManyWaiting", "1000 messages wait fo")
