"""Payloads that GitHub really sent, from @octokit/webhooks-examples."""

import json
from collections import Counter
from functools import cache

from tests.support.github_events import Webhook
from tests.support.github_flow import Flow, fenced
from tests.support.programs import npm_dir
from tests.support.rig import SESSIONS

REPO = "Codertocat/Hello-World"


@cache
def examples():
    """By event and action."""
    index = npm_dir("@octokit/webhooks-examples@7.6.1") / "@octokit/webhooks-examples/api.github.com/index.json"
    found = {}
    for event in json.loads(index.read_bytes()):
        for payload in event["examples"]:
            found.setdefault(f"{event['name']}.{payload.get('action')}", []).append(Webhook(event["name"], payload))
    return found


def test_every_example_gets_its_expected_answer(rig, flow):
    flow, left = Flow(rig, REPO), dict(examples())
    owners = ["Codertocat/*", "octo-org/*", "Octocoders/*"]
    flow.configure({"maxSessionsPerNode": 0}, repositories=owners, authorizedUsers=["codertocat"], triggerLabel="bug")
    assert sum(map(len, left.values())) == 329

    def verdicts(kind):
        return Counter(flow.send(example).split(":")[0] for example in left.pop(kind))

    assert verdicts("issues.labeled") == verdicts("pull_request.labeled") == {"stored": 1, "duplicate": 1}
    assert fenced(flow.spec(1)["prompt"])[0] == "Spelling error in the README file"
    assert f"the GitHub pull request {REPO}#2" in flow.spec(2)["prompt"]
    assert verdicts("issue_comment.created") == {"stored": 1, "duplicate": 4}
    assert flow.said(1) == ["You are totally right! I'll get this fixed right away."]
    assert verdicts("pull_request_review.submitted") == {"ignored": 3}  # they have no text
    assert verdicts("pull_request_review_comment.created") == {"stored": 1, "duplicate": 2}
    assert verdicts("check_run.completed") == {"stored": 1, "ignored": 2}
    remark, check = sorted(flow.texts(2))
    assert 'file "README.md"' in remark and check.startswith('The check "Octocoders-linter" ended with failure')
    assert verdicts("pull_request.closed") == {"stored": 1, "duplicate": 1}
    assert verdicts("pull_request.reopened") == {"ignored": 2}  # they are older than the close
    assert verdicts("issues.deleted") == {"stored": 1}
    assert (flow.spec(1)["state"], flow.spec(2)["state"]) == ("retained", "retained")
    assert verdicts("issues.reopened") == {"stored": 1} and flow.spec(1)["state"] == "running"

    assert verdicts("issue_comment.edited")["stored"] and "edited their comment" in max(flow.texts(1))

    def stored():
        return [(s["spec"], s["metadata"]["annotations"]["loopkeeper.dev/journal"]) for s in rig.api.list(SESSIONS)]

    before = stored()
    for kind in list(left):
        assert kind.endswith(".edited") or "stored" not in verdicts(kind), kind
    assert stored() == before
    assert (len(flow.messages(1)), len(flow.messages(2))) == (2, 3)
