"""One repository on the fake GitHub, with the verbs of GiteaRepo."""

import itertools

from tests.support.github_events import LABEL, USER


class GitHubRepo:
    def __init__(self, github, name):
        self.github, self.name, self._numbers = github, name, itertools.count(1)
        github.repo(name)

    def ref(self, number):
        return f"github:{self.name}#{number}"

    def config(self, **section):
        return {"github": {"apiUrl": self.github.url, "repositories": [self.name], "authorizedUsers": [USER]} | section}

    def open_issue(self, title="Fix the login page", body="It shows an error.", by=USER):
        self.github.open_issue(self.name, number := next(self._numbers), title=title, body=body, author=by)
        return number

    def label(self, number, name=LABEL, by=USER):
        self.github.label(self.name, number, name, by)

    def labels(self, number):
        return self.github.labels(self.name, number)

    def comment(self, number, body, by=USER):
        return self.github.comment(self.name, number, body, by).payload["comment"]["id"]

    def comments(self, number):
        return self.github.comments(self.name, number)

    def reactions(self, comment):
        return self.github.reactions[comment]

    def close(self, number, by=USER):
        self.github.close(self.name, number, by)

    def delete(self, number):
        self.github.remove(self.name, number)

    def commit(self, branch, path, text, by=USER):
        """On trunk, app.py is in conflict with every pull request."""
        if (branch, path) == ("trunk", "app.py"):
            self.github.push_to_base(self.name, self.github.repo(self.name).items)

    def open_pull(self, branch="fix", body="", by=USER):
        self.github.open_pull(self.name, number := next(self._numbers), body=body, author=by, branch=branch)
        return number

    def review(self, number, body, remarks=(), state="REQUEST_CHANGES", by=USER):
        state = state.replace("REQUEST_CHANGES", "CHANGES_REQUESTED")
        review = self.github.review(self.name, number, body, state, by).payload["review"]["id"]
        for path, line, words in remarks:
            hunk = f"@@ -0,0 +1,10 @@\n+line {line}"
            self.github.review_comment(self.name, number, words, path, line, by, review_id=review, diff_hunk=hunk)
        return review

    def publish(self, number, review, body, by=USER):
        self.github.submit_review(self.name, number, review)

    def on_diff(self, number):
        return list(self.github.repo(self.name).review_comments[number])

    def reply(self, number, comment, body, by=USER):
        spot = comment["path"], comment["line"]
        self.github.review_comment(self.name, number, body, *spot, by, in_reply_to_id=comment["id"])

    def status(self, number, context, state="failure", description="The build failed"):
        self.github.commit_status(self.name, number, context, state, description)

    def merge(self, number):
        self.github.merge(self.name, number)
