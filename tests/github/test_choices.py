"""Choosing a profile, a harness and a model on the item."""

import time

from tests.support import echo
from tests.support.waiting import until


def test_labels_and_options_choose_and_each_refusal_is_told_once(flow, repo):
    profiles = {"mine": {"repositories": [repo]}, "theirs": {"repositories": ["corp/vault"]}}
    flow.configure({"harnesses": {"second": echo.harness("--second")}, "profiles": profiles})
    github, began = flow.github, int(time.time())

    def told(number, words):
        """Only new comments notify anybody, and those mention whoever asked."""
        return [c for c in github.comments(repo, number) if words in c["body"] and c["body"].startswith("@")]

    flow.send(github.label(repo, 1, "loopkeeper:secnd", at=began))
    flow.send(github.comment(repo, 2, "/loop start --profile theirs", at=began))
    until(lambda: told(1, "the harnesses are: ") and told(2, "is for other repositories"), "the causes")
    assert flow.echo(1).starts == flow.echo(2).starts == []

    flow.send(github.label(repo, 1, "loopkeeper:Second", at=began + 1))
    flow.send(github.comment(repo, 2, "/loop start --harness second --model big-1", at=began + 1))
    for number in (1, 2):
        flow.echo(number).wait_starts(1)
        assert (flow.echo(number).starts[0]["argv"], flow.echo(number).status["profile"]) == (["--second"], "mine")
    assert flow.echo(2).starts[0]["env"]["LOOPKEEPER_MODEL"] == "big-1"

    late = github.label(repo, 1, "loopkeeper:echo", at=began + 2)
    flow.send(late)
    flow.send(late)
    until(lambda: told(1, "started with the harness second"), "the refusal")

    github.label(repo, 3, "loopkeeper:second")  # added together with the plain one, whose event comes first
    flow.send(github.label(repo, 3))
    flow.wait_spec(3, harness="second")
    assert [len(told(1, "the harnesses are: ")), len(told(1, "started with")), len(told(2, "is for other"))] == [1] * 3
