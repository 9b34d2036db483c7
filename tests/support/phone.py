"""An issue, as somebody who has nothing else sees and steers it."""

from tests.support.github_events import USER
from tests.support.github_flow import Flow, listening
from tests.support.rig import merged

NUMBER = 15
BRANCH = f"loopkeeper/issue-{NUMBER}"


class _Thread:
    """What has been said on it. A subclass gives `coder` and `comments`."""

    def posted(self, kind):
        """Our comments: announcement, question, reply, failure or notice."""
        bodies = (comment["body"] for comment in self.comments)
        return [body for body in bodies if f"<!-- loopkeeper:{kind} " in body]

    def wait_for(self, kind, *words):
        """The one comment of this kind that has all these words."""

        def found():
            return [body for body in self.posted(kind) if all(word in body for word in words)]

        try:
            [body] = self.coder.wait(found, f"a {kind} with {words}")
        except AssertionError as error:
            error.add_note(self.thread)
            raise
        return body

    def wait_stage(self, stage, reason=None):
        self.coder.wait_stage(stage, reason)
        return self.wait_for("announcement", f"<b>{stage}</b>")

    @property
    def thread(self):
        return "\n".join(f"--- {comment['user']['login']}\n{comment['body'][:2000]}" for comment in self.comments)


class Phone(_Thread):
    """On the fake GitHub."""

    def __init__(self, coder, repo, git_server):
        self.coder, self.repo, self.server = coder, repo, git_server
        self.flow, self.github = Flow(coder.rig, repo), coder.rig.github

    def configure(self, config=None, **settings):
        """`settings` are the harness's own."""
        self.coder.rig.set_credentials(GH_TOKEN=self.server.token)
        base = listening(self.repo) | self.server.config | {"defaultHarness": self.coder.kind}
        self.coder.configure(merged(base, config or {}), **settings)

    def hand_over(self, title):
        self.github.open_issue(self.repo, NUMBER, title=title, body="As it says.")
        self.flow.send(self.github.label(self.repo, NUMBER))
        self.flow.wait_spec(NUMBER, state="running")

    def say(self, text, by=USER):
        self.flow.send(self.github.comment(self.repo, NUMBER, text, by=by))

    @property
    def comments(self):
        return self.github.comments(self.repo, NUMBER)

    @property
    def pushed(self):
        return (self.server.path(self.repo) / "refs/heads" / BRANCH).exists()


class GiteaPhone(_Thread):
    """On a real Gitea. `coder` is the session of the item `number`."""

    def __init__(self, coder, repository, number):
        self.coder, self.repository, self.number = coder, repository, number

    def say(self, text, by=USER):
        return self.repository.comment(self.number, text, by)

    @property
    def comments(self):
        return self.repository.comments(self.number)
