"""The chart with a real Gitea, and the OpenCode of the session-host image in a pod."""

import pytest

from tests.e2e.release import Session, until
from tests.support.fake_model import Run, Say
from tests.support.gitea import AGENT, OPERATOR, Gitea
from tests.support.gitea_repo import GiteaRepo

_SECRET = "the-secret-of-the-gitea-webhook"


@pytest.fixture
def repository(cluster, release, repo, tmp_path):
    with Gitea(tmp_path / "gitea", address=cluster.host_address) as gitea:
        release.set_secret("loopkeeper-gitea", token=gitea.tokens[OPERATOR])
        release.set_secret("loopkeeper-webhook", secret=release.webhook_secret, gitea=_SECRET)
        release.set_secret("loopkeeper-harness", **release.credentials, GITEA_TOKEN=gitea.tokens[AGENT])
        for pod in release.pods():  # a change to a pod makes the kubelet bring its Secrets now
            release.kubectl("annotate", "pod", pod["metadata"]["name"], "secrets=changed")
        yield GiteaRepo(gitea, repo)


def test_a_label_on_gitea_ends_in_a_pull_request_from_opencode(release, repository, isolate, model, repo):
    isolate(**repository.config(), defaultHarness="opencode", harnesses={"opencode": {"model": "local/house"}})
    release.wait_ready()
    until(
        lambda: repo in release.kubectl("get", "configmap/loopkeeper-gitea-poller", "-oyaml", check=False).stdout, repo
    )
    work = "git commit -q --allow-empty -m Work && git push -q && gitea-cli pr --title Work --body 'Closes #1'"
    model.on(title := f"Work in {repo}", Run(work), Say("I have opened it."))
    session = Session(release, repository.ref(repository.open_issue(title)))
    with release.forwarded("service/loopkeeper-receiver", 80) as address:
        repository.add_webhook(f"{address}/webhook/gitea", _SECRET)
        repository.label(1)
        until(lambda: release.list("wis"), "the session")
        session.wait("Running", stage="InReview")
    until(lambda: any("I have opened it." in each["body"] for each in repository.comments(1)), "the reply")
    assert session.pod and repository.call("GET", "/pulls/2")["user"]["login"] == AGENT
