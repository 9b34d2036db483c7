"""The Claude Code and Codex of the session-host image, against the fake model and the fake GitHub."""

import re

import pytest

from tests.e2e.release import Session, announcements, until
from tests.support.fake_model import Run
from tests.support.git_server import git
from tests.support.terminal import Terminal


def _assert_once_and_in_order(request, texts):
    assert re.findall("|".join(map(re.escape, texts)), request.heard) == texts


def test_conversations_go_on_in_a_new_session_host_with_every_message_once(cluster, release, model, git_server, repo):
    node = cluster.nodes[1]
    git_server.create(repo)
    model.on(f"in {repo}: prompt", Run("echo made-$((6 * 7)) | tee note"))
    said = {}
    for number, harness in enumerate(["claude", "codex"], 1):
        texts = [f"{harness} in {repo}: {text}" for text in ("prompt", "before", "meanwhile 界", "after")]
        said[release.start(f"{repo}#{number}", harness=harness, nodeName=node, prompt=texts[0])] = texts
    for session, texts in said.items():
        until(lambda s=session, prompt=texts[0]: "made-42" in s.wait_heard(model, prompt).heard, "its command to run")
        session.send(texts[1])
    for session, texts in said.items():
        session.wait_heard(model, texts[1])
        session.wait_idle()

    for component in ("session-host", "node-agent"):
        release.kubectl("delete", "pod", release.pod(component, node), "--wait=false")
    for session, texts in said.items():
        session.send(texts[2])
    release.wait_ready()
    for session, texts in said.items():
        session.send(texts[3])
    for session, texts in said.items():
        _assert_once_and_in_order(session.wait_heard(model, texts[3]), texts)
        session.wait_delivered(len(texts[1:]))


@pytest.mark.parametrize(("isolation", "harness"), [("shared", "claude"), ("sandbox", "claude"), ("sandbox", "codex")])
def test_from_a_label_to_a_merge_by_webhook(
    release, isolate, github, model, git_server, deliver, repo, isolation, harness
):
    if isolation == "sandbox":
        isolate(defaultHarness=harness)
    git_server.create(repo)
    title, session = f"Greet in {repo}", Session(release, f"{repo}#1")
    model.on(title, Run("echo hi >>README && git commit --quiet --all --message Greet && git push --quiet"))
    github.open_issue(repo, 1, title=title)
    deliver(github.label(repo, 1))
    assert any(key.endswith(session.name) for key in release.get("configmap", "loopkeeper-starts")["data"])
    session.wait_heard(model, title)
    bare, branch = git_server.path(repo), "loopkeeper/issue-1"
    until(lambda: git(bare, "branch", "--list", branch), lambda: f"the agent's push:\n{session.screen}")
    assert git(bare, "show", f"{branch}:README") == "hello\nhi"
    status = session.wait("Running", announced=True)
    assert (status["harness"], bool(session.pod)) == (harness, isolation == "sandbox")
    (announcement,) = announcements(github, repo, 1)

    first = github.comment(repo, 1, "Use the first name.")
    for webhook in (first, first, github.comment(repo, 1, "From a stranger.", by="stranger")):
        deliver(webhook)
    deliver(github.comment(repo, 1, "And add a test."))
    deliver(github.open_pull(repo, 2, body="Closes #1", branch=branch, sha=git(bare, "rev-parse", branch)))
    deliver(github.review(repo, 2, "Mind the empty name."))
    deliver(github.check(repo, 2, summary=(failure := f"test_empty_name failed in {repo}")))
    texts = [title, "Use the first name.", "And add a test.", "Mind the empty name.", failure]
    request = session.wait_heard(model, texts[-1])
    _assert_once_and_in_order(request, texts)
    assert "From a stranger." not in request.heard
    session.wait_delivered(len(texts[1:]))
    until(lambda: "rocket" in github.reactions[first.payload["comment"]["id"]], "the reaction for a delivery")

    deliver(github.merge(repo, 2))
    deliver(github.close(repo, 1))
    session.wait("Retained")
    watch = re.search(r"^kubectl loop attach .*--read-only.*", announcement["body"], re.M)[0]
    with Terminal(["bash", "-c", watch], release.env, rows=60) as terminal:
        terminal.wait_for("test_empty_name failed")
    assert [comment["id"] for comment in announcements(github, repo, 1)] == [announcement["id"]]
