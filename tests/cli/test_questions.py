"""What an agent asks and spends, in the terminal and in the metrics. The test plays the node's agent."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from loopkeeper_api import labels
from tests.core.test_placement import add_node
from tests.support.metrics import metric
from tests.support.rig import MESSAGES, SESSIONS
from tests.support.waiting import until

HOSTILE = "\x1b]0;title\x07\x9b2J\r\u202e"


def placed(rig, ref):
    rig.configure({"nodeSilentAfter": "10m"})
    add_node(rig, "other")
    name = rig.apply(ref, nodeName="other")
    rig.wait_phase(name, "Starting")
    return name


def report(rig, name, stage, **observed):
    observed |= {"nodeName": "other", "claim": 1, "generation": 1, "pane": "Live"}
    rig.api.patch(SESSIONS, name, [{"op": "add", "path": "/status/observed", "value": observed}], "status")
    until(lambda: rig.session(name)["status"]["stage"] == stage, f"the stage {stage}")


def test_a_question_is_shown_as_text_and_an_answer_is_bound_to_it(rig, repo, refused):
    name = placed(rig, ref := f"{repo}#1")
    pull = json.dumps({"ref": f"github:{repo}#16", "checks": "Failing"})
    annotations = {labels.TITLE: f"Retry uploads{HOSTILE}", labels.PULL_REQUEST: pull}
    rig.api.patch(SESSIONS, name, {"metadata": {"annotations": annotations}})
    asked = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
    question = {"id": "q7", "kind": "Permission", "text": f"Run make{HOSTILE}\nStage: Closed", "askedAt": asked}
    report(rig, name, "NeedsYou", activity="NeedsInput", question=question, usage={"costUSD": 1.42})

    listed, described = rig.loop("list", "--stage", "needsyou", "--repo", repo).stdout, rig.loop("describe", ref).stdout
    for shown in (listed, described, rig.kubectl("get", "wis", "-o", "wide").stdout):
        assert all(words in shown for words in ("NeedsYou", "Run make", "Retry uploads", "#16", "1.42")), shown
        assert shown.replace("\n", "").isprintable()
    assert "\n  > Stage: Closed\n" in described and "--question q7 allow" in described
    assert (
        metric(rig, "operator", "sessions_by_stage", stage="NeedsYou") == 1
        and metric(rig, "operator", "oldest_question_seconds") >= 3600
    )

    assert "takes allow" in refused("answer", ref, "yes", code=2)
    assert "q6 is not open" in refused("answer", ref, "allow", "--question", "q6")
    assert rig.api.list(MESSAGES) == []
    with ThreadPoolExecutor() as pool:
        late = pool.submit(refused, "answer", ref, "deny", "too", "broad")
        [message] = until(lambda: [m for m in rig.api.list(MESSAGES) if "nodeName" in m["status"]], "the answer")
        assert (message["spec"]["text"], message["spec"]["answers"]) == ("deny too broad", "q7")
        gone = {"phase": "Failed", "reason": "QuestionGone", "message": "somebody was quicker"}
        rig.api.patch(MESSAGES, message["metadata"]["name"], {"status": {"observed": gone}}, "status")
        assert "was not used: somebody was quicker" in late.result()

    waited = metric(rig, "operator", "question_wait_seconds_sum")
    report(rig, name, "InReview", activity="Idle")
    assert metric(rig, "operator", "question_wait_seconds_sum") >= waited + 3600
    assert "has no open question" in refused("answer", ref, "allow")


@pytest.mark.long
def test_the_days_cost_outlasts_a_deletion_and_the_operator(rig, repo):
    name, before = placed(rig, f"{repo}#1"), metric(rig, "operator", "cost_today_dollars")
    counted, day = (
        metric(rig, "operator", "cost_dollars_total"),
        {"date": datetime.now(UTC).date().isoformat(), "costUSD": 0.25},
    )
    report(rig, name, "Idle", activity="Idle", usage={"day": day})
    assert round(metric(rig, "operator", "cost_dollars_total") - counted, 6) == 0.25
    rig.api.delete(SESSIONS, name)
    saved = f"{rig.session_dir(f'{repo}#1').name[-10:]}"
    until(lambda: saved in str(rig.api.get("configmaps", "loopkeeper-spending")), "the sum to be saved")
    rig.kill("operator")
    rig.wait_ready()

    rig.configure({"nodeSilentAfter": "10m", "budget": {"perDay": before + 0.2}})
    name = rig.apply(f"{repo}#2", nodeName="other")
    until(lambda: rig.session(name)["status"].get("overDailyBudget"), "the flag")
    rig.configure({"nodeSilentAfter": "10m", "budget": {"perDay": before + 1}})
    until(lambda: "overDailyBudget" not in rig.session(name)["status"], "the flag to go")
