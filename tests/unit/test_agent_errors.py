import asyncio
from unittest import mock

import pytest

from loopkeeper_agent.session.reconciler import SessionReconciler
from loopkeeper_api.session import Session


@pytest.mark.parametrize("state", ["running", "retained"])
def test_an_unforeseen_error_shows_in_the_status_and_keeps_no_closed_session_working(state):
    session = Session.model_validate({"metadata": {"name": "s"}, "spec": {"workItem": "o/r#1", "state": state}})
    writer, directory = mock.Mock(), mock.AsyncMock()
    directory.store = None  # whatever uses it fails
    reconciler = SessionReconciler(
        "item",
        node=mock.Mock(),
        sessions=mock.Mock(find=lambda _: [session]),
        writer=writer,
        connection=mock.Mock(up=True, mismatch=None),
        config=None,
        pane=lambda: None,
        open_directory=lambda: directory,
        clock=None,
    )
    with pytest.raises(AttributeError):
        asyncio.run(reconciler.reconcile())
    assert writer.session.call_args.args[1].problem.reason == "AgentError"
    assert directory.place.stop.called == (state == "retained")
