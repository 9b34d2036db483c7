"""One repository on a real Gitea, and what people do there."""

import base64
import contextlib
import http.cookiejar
import urllib.parse
import urllib.request

from loopkeeper_api.labels import POLLER_MAPS
from tests.support.gitea import ADMIN, AGENT, OPERATOR, ORG, PASSWORD, GiteaError
from tests.support.github_events import LABEL, USER
from tests.support.waiting import until

# As docs/gitea.md has them.
EVENTS = ["issues", "issue_comment", "pull_request", "push", "status"]


class GiteaRepo:
    """A private one, whose default branch `trunk` has a README. `by` is a login."""

    def __init__(self, gitea, name):
        self.gitea, self.name = gitea, name
        about = {"name": name.removeprefix(f"{ORG}/"), "private": True, "default_branch": "trunk"}
        gitea.call(ADMIN, "POST", f"/orgs/{ORG}/repos", about | {"auto_init": True})
        self.call("POST", "/labels", {"name": LABEL, "color": "#5319e7"})

    def call(self, method, path, body=None, by=USER):
        return self.gitea.call(by, method, f"/repos/{self.name}{path}", body)

    def ref(self, number):
        return f"gitea:{self.gitea.host}/{self.name}#{number}"

    def config(self, **section):
        """It hears USER by webhook alone."""
        own = {"host": self.gitea.url, "repositories": [self.name], "authorizedUsers": [USER], "agentUsers": [AGENT]}
        return {"gitea": own | {"pollInterval": "never"} | section}

    def connect(self, rig, webhook=True):
        """Give the rig its tokens, and Gitea the receiver's address."""
        rig.set_secrets(GITEA_TOKEN=self.gitea.tokens[OPERATOR])
        rig.set_credentials(GITEA_TOKEN=self.gitea.tokens[AGENT])
        if webhook:
            self.add_webhook(f"{rig.webhook_url}/gitea", rig.gitea_webhook_secret)

    def wait_listed(self, rig):
        """Gives what the operator says that it reaches."""

        def access():
            stored = (rig.api.get("configmaps", POLLER_MAPS["gitea"]) or {}).get("data", {}).get("access", "")
            return stored if self.name in stored else None

        return until(access, "the operator to read the repository")

    def add_webhook(self, url, secret):
        hook = {"type": "gitea", "active": True, "events": EVENTS}
        self.call("POST", "/hooks", hook | {"config": {"url": url, "content_type": "json", "secret": secret}}, ADMIN)

    def open_issue(self, title="Fix the login page", body="It shows an error.", by=USER):
        return self.call("POST", "/issues", {"title": title, "body": body}, by)["number"]

    def label(self, number, name=LABEL, by=USER):
        self.call("POST", f"/issues/{number}/labels", {"labels": [name]}, by)

    def labels(self, number):
        return [label["name"] for label in self.call("GET", f"/issues/{number}/labels")]

    def comment(self, number, body, by=USER):
        return self.call("POST", f"/issues/{number}/comments", {"body": body}, by)["id"]

    def comments(self, number):
        return self.call("GET", f"/issues/{number}/comments")

    def reactions(self, comment):
        return [each["content"] for each in self.call("GET", f"/issues/comments/{comment}/reactions") or []]

    def close(self, number, by=USER):
        self.call("PATCH", f"/issues/{number}", {"state": "closed"}, by)

    def delete(self, number):
        self.call("DELETE", f"/issues/{number}", by=ADMIN)

    def commit(self, branch, path, text, by=USER):
        """A new file. A new branch begins at trunk."""
        where = {"branch" if branch in self.branches() else "new_branch": branch}
        self.call("POST", f"/contents/{path}", where | {"content": base64.b64encode(text.encode()).decode()}, by)

    def branches(self):
        return {branch["name"]: branch["commit"]["id"] for branch in self.call("GET", "/branches") or []}

    def file(self, branch, path):
        return base64.b64decode(self.call("GET", f"/contents/{path}?ref={branch}")["content"]).decode()

    def open_pull(self, branch="fix", body="", by=USER):
        """It adds app.py, with ten lines."""
        self.commit(branch, "app.py", "".join(f"line {n}\n" for n in range(1, 11)), by)
        return self.call("POST", "/pulls", {"title": "Fix it", "body": body, "head": branch, "base": "trunk"}, by)[
            "number"
        ]

    def review(self, number, body, remarks=(), state="REQUEST_CHANGES", by=USER):
        """Each remark is (path, line, words). A PENDING one is a draft."""
        comments = [{"path": path, "new_position": line, "body": words} for path, line, words in remarks]
        return self.call("POST", f"/pulls/{number}/reviews", {"event": state, "body": body, "comments": comments}, by)[
            "id"
        ]

    def publish(self, number, review, body, by=USER):
        self.call("POST", f"/pulls/{number}/reviews/{review}", {"event": "COMMENT", "body": body}, by)

    def on_diff(self, number):
        """The comments of all reviews, oldest first."""
        reviews = self.call("GET", f"/pulls/{number}/reviews")
        lists = (self.call("GET", f"/pulls/{number}/reviews/{review['id']}/comments") for review in reviews)
        return sorted((comment for each in lists for comment in each), key=lambda comment: comment["id"])

    def reply(self, number, comment, body, by=USER):
        """In a review thread, by the form that a browser sends: the API has no such call."""
        cookies = http.cookiejar.CookieJar()
        browser = urllib.request.build_opener(
            urllib.request.HTTPCookieProcessor(cookies), urllib.request.ProxyHandler({})
        )

        def submit(page, action, **fields):
            browser.open(self.gitea.url + page).close()
            fields["_csrf"] = next((cookie.value for cookie in cookies if cookie.name == "_csrf"), "")
            browser.open(self.gitea.url + action, urllib.parse.urlencode(fields).encode()).close()

        submit("/user/login", "/user/login", user_name=by, password=PASSWORD)
        page, spot = f"/{self.name}/pulls/{number}", {"path": comment["path"], "line": comment["position"]}
        form = {"origin": "timeline", "side": "proposed", "reply": comment["pull_request_review_id"], "content": body}
        submit(page, f"{page}/files/reviews/comments", single_review="true", **spot, **form)

    def status(self, number, context, state="failure", description="The build failed"):
        commit = self.call("GET", f"/pulls/{number}")["head"]["sha"]
        self.call("POST", f"/statuses/{commit}", {"context": context, "state": state, "description": description})

    def merge(self, number):
        def merged():
            with contextlib.suppress(GiteaError):  # while it works out whether it can
                return self.call("POST", f"/pulls/{number}/merge", {"Do": "squash"}) is None

        until(merged, "the merge")
