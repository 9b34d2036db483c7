from types import SimpleNamespace

from loopkeeper_api import labels
from loopkeeper_api.config import parse_config
from loopkeeper_operator.intake import refreshing
from loopkeeper_operator.intake.index import Sessions


def test_old_sessions_get_their_titles_one_at_a_time_and_closed_ones_are_left_alone(monkeypatch):
    due, sessions = {}, Sessions(None)
    monkeypatch.setattr(refreshing.WorkQueue, "add_after", lambda _, name, seconds: due.update({name: seconds}))
    for n in range(1, 301):
        metadata = {"name": f"s{n}", "uid": str(n), "resourceVersion": str(n)}
        metadata["annotations"] = {labels.TITLE: "Known"} if n % 3 == 1 else {}
        spec = {"workItem": f"octo/repo#{n}", "state": "retained" if n % 3 == 2 else "running"}
        sessions.put({"metadata": metadata, "spec": spec})
    config = SimpleNamespace(current=parse_config("github: {repositories: [octo/repo]}"))
    refreshing.Refresher(None, config, sessions, None, None).catch_up()
    assert due == {f"s{3 * n + 3}": n * refreshing.OLD_SESSION_PACE for n in range(100)}
