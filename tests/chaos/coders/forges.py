"""The fake GitHub and a real Gitea, as a person and the checker use them. Item numbers are each forge's own."""

import contextlib

from tests.chaos.people import NO_ANSWER, REPO, insist
from tests.support.git_server import git
from tests.support.gitea import GiteaError
from tests.support.github_events import LABEL


class OnGitHub:
    def __init__(self, rig, server):
        self._rig, self._github, self._bare = rig, rig.github, server.path(REPO)
        server.create(REPO)
        self.refs_before = self.refs()

    def hand_over(self, id, title, harness):
        self._github.open_issue(REPO, id, title=title)
        self._send(self._github.label(REPO, id, f"{LABEL}:{harness}"))
        return id, f"github:{REPO}#{id}"

    def say(self, number, text, webhook=True):
        """Whether it keeps its place in the order. One whose webhook is lost comes with the next poll."""
        made = self._github.comment(REPO, number, text)
        return webhook and self._send(made)

    def thread(self, number):
        return list(self._github.comments(REPO, number))

    def refs(self):
        return _refs(self._bare)

    def _send(self, webhook):
        with contextlib.suppress(*NO_ANSWER):
            return webhook.send(self._rig.webhook_url, self._rig.webhook_secret).text.startswith("stored")


class OnGitea:
    def __init__(self, repository, harnesses):
        self._repository, self.gitea = repository, repository.gitea
        for name in harnesses:
            repository.call("POST", "/labels", {"name": f"{LABEL}:{name}", "color": "#5319e7"})
        self.refs_before = self.refs()

    def hand_over(self, _, title, harness):
        with self.gitea.lock:
            number = self._repository.open_issue(title)
            self._repository.label(number, f"{LABEL}:{harness}")
        return number, self._repository.ref(number)

    def say(self, number, text, webhook=True):
        with self.gitea.lock:  # so that the person knows whether it was stored
            self._repository.comment(number, text)
        return True

    def thread(self, number):
        return insist(lambda: self._repository.comments(number), GiteaError)

    def refs(self):
        return _refs(self.gitea.dir / f"data/gitea-repositories/{REPO}.git")


def _refs(bare):
    return dict(line.split() for line in git(bare, "for-each-ref", "--format=%(refname) %(objectname)").splitlines())
