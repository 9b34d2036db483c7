"""What the fake GitHub holds, and what people do there. Each verb returns the webhook that GitHub would send."""

import functools
import threading
from collections import defaultdict
from dataclasses import dataclass, field

from tests.support import github_events as build
from tests.support.github_events import LABEL, USER, stamp
from tests.support.github_openapi import complete


@dataclass
class Repository:
    name: str
    id: int = field(default_factory=build.new_id)
    items: dict = field(default_factory=dict)
    events: list = field(default_factory=list)
    comments: dict = field(default_factory=lambda: defaultdict(list))
    reviews: dict = field(default_factory=lambda: defaultdict(list))
    review_comments: dict = field(default_factory=lambda: defaultdict(list))
    check_runs: dict = field(default_factory=lambda: defaultdict(list))
    statuses: dict = field(default_factory=lambda: defaultdict(list))
    roles: dict = field(default_factory=dict)  # login to read, write, maintain or admin
    conflicts: set = field(default_factory=set)  # numbers of pull requests
    merge_checked: set = field(default_factory=set)  # as (number, head, whether it is in conflict)
    gone: dict = field(default_factory=dict)  # number to None if it was deleted, or to (repository, number)

    def item(self, number):
        """Any issue exists as soon as somebody asks for it."""
        if number not in self.items:
            self.items[number] = build.issue(self.name, number)
        return self.items[number]

    def touch(self, number, at=None, **changes):
        self.item(number).update(changes, updated_at=stamp(at))
        return self.item(number)

    def record(self, number, event, by, at=None, **more):
        fields = {"id": build.new_id(), "event": event, "actor": build.user(by), "created_at": stamp(at)}
        self.events.append((number, complete("issue-event", **fields, **more)))


def _locked(method):
    @functools.wraps(method)
    def call(self, *args, **options):
        with self.lock:
            return method(self, *args, **options)

    return call


class Content:
    """`at` is a time in seconds since 1970, by default now; `by` is a login."""

    def __init__(self):
        self.lock = threading.RLock()
        self.clear()

    @_locked
    def clear(self):
        self.repositories = {}  # by each name that they have had, in lower case
        self.reactions = defaultdict(list)  # comment id to contents, like ["eyes", "rocket"]
        self.teams = {}  # ORG/TEAM to logins
        self.edits = {}  # node id to the last editor and the time
        self.resolved = set()  # ids of the first comments of review threads
        self.logs, self.annotations = {}, defaultdict(list)  # by check run id
        self.lacking = set()  # permissions that the credentials do not have, like "actions" or "issues: write"

    @_locked
    def repo(self, name):
        if name.lower() not in self.repositories:
            self.repositories[name.lower()] = Repository(name)
        return self.repositories[name.lower()]

    @_locked
    def comments(self, repo, number):
        """The item's comments, oldest first, as the API gives them: body, user, html_url and so on."""
        return list(self.repo(repo).comments[number])

    @_locked
    def labels(self, repo, number):
        return [label["name"] for label in self.repo(repo).item(number)["labels"]]

    @_locked
    def open_issue(self, repo, number, **fields):
        item = self.repo(repo).items[number] = build.issue(repo, number, **fields)
        return build.item_changed("opened", repo, item, fields.get("author", USER))

    @_locked
    def open_pull(self, repo, number, **fields):
        item = self.repo(repo).items[number] = build.pull(repo, number, **fields)
        return build.item_changed("opened", repo, item, fields.get("author", USER))

    @_locked
    def edit(self, repo, number, body, by=USER, at=None):
        item = self.repo(repo).item(number)
        changes, self.edits[item["node_id"]] = {"body": {"from": item["body"]}}, (by, stamp(at))
        return build.item_changed("edited", repo, self.repo(repo).touch(number, at, body=body), by, changes=changes)

    @_locked
    def retitle(self, repo, number, title, by=USER, at=None):
        old = self.repo(repo).item(number)["title"]
        self.repo(repo).record(number, "renamed", by, at, rename={"from": old, "to": title})
        item = self.repo(repo).touch(number, at, title=title)
        return build.item_changed("edited", repo, item, by, changes={"title": {"from": old}})

    @_locked
    def reword(self, repo, number, webhook, body, by=USER, at=None):
        """Edit the comment, on the conversation or on a diff, that the webhook brought."""
        known = self.repo(repo)
        every = [*known.comments[number], *known.review_comments[number]]
        said = next(said for said in every if said["id"] == webhook.payload["comment"]["id"])
        changes, self.edits[said["node_id"]] = {"body": {"from": said["body"]}}, (by, stamp(at))
        said.update(body=body, updated_at=stamp(at))
        about = {key: webhook.payload[key] for key in ("issue", "pull_request") if key in webhook.payload}
        return build.webhook(webhook.event, "edited", repo, by, comment=said, changes=changes, **about)

    @_locked
    def assign(self, repo, number, login, by=USER, at=None):
        item = self.repo(repo).touch(number, at, assignees=[build.user(login)])
        self.repo(repo).record(number, "assigned", login, at, assignee=build.user(login), assigner=build.user(by))
        return build.item_changed("assigned", repo, item, by, assignee=build.user(login))

    @_locked
    def push_to_base(self, repo, conflicts=()):
        """After which these pull requests cannot be merged."""
        self.repo(repo).conflicts = set(conflicts)
        return build.Webhook("push", {"ref": "refs/heads/main", "repository": build.repository(repo)})

    @_locked
    def remove(self, repo, number, to=None):
        """Delete an issue, or transfer it to (repository, number). Nothing of it stays in the lists."""
        known = self.repo(repo)
        known.gone[number], known.events = to, [event for event in known.events if event[0] != number]
        known.items.pop(number, None)
        known.comments.pop(number, None)

    @_locked
    def push(self, repo, number, sha, by=USER, at=None):
        head = self.repo(repo).item(number)["head"] | {"sha": sha}
        return build.item_changed("synchronize", repo, self.repo(repo).touch(number, at, head=head), by)

    @_locked
    def label(self, repo, number, name=LABEL, by=USER, at=None):
        label = build.label(name) | {"description": ""}
        others = [other for other in self.repo(repo).item(number)["labels"] if other["name"] != name]
        item = self.repo(repo).touch(number, at, labels=[*others, label])
        self.repo(repo).record(number, "labeled", by, at, label={"name": name, "color": label["color"]})
        return build.item_changed("labeled", repo, item, by, label=label)

    @_locked
    def close(self, repo, number, by=USER, at=None):
        item = self.repo(repo).touch(number, at, state="closed", closed_at=stamp(at))
        self.repo(repo).record(number, "closed", by, at)
        return build.item_changed("closed", repo, item, by)

    @_locked
    def merge(self, repo, number, by=USER, at=None):
        self.repo(repo).touch(number, at, merged_at=stamp(at))
        self.repo(repo).record(number, "merged", by, at)
        return self.close(repo, number, by, at)

    @_locked
    def reopen(self, repo, number, by=USER, at=None):
        item = self.repo(repo).touch(number, at, state="open", closed_at=None)
        self.repo(repo).record(number, "reopened", by, at)
        return build.item_changed("reopened", repo, item, by)

    @_locked
    def comment(self, repo, number, body, by=USER, at=None):
        said = build.comment(repo, number, body, by, at)
        self.repo(repo).comments[number].append(said)
        item = build.as_issue(self.repo(repo).touch(number, at, comments=len(self.repo(repo).comments[number])))
        return build.webhook("issue_comment", "created", repo, by, issue=item, comment=said)

    @_locked
    def review(self, repo, number, body, state="CHANGES_REQUESTED", by=USER, at=None):
        said = build.review(repo, number, body, state, by, at)
        self.repo(repo).reviews[number].append(said)
        shown = said | {"state": state.lower(), "body": body or None}  # webhooks differ from the API here
        item = self.repo(repo).touch(number, at)
        return build.webhook("pull_request_review", "submitted", repo, by, pull_request=item, review=shown)

    @_locked
    def submit_review(self, repo, number, id, state="COMMENTED", at=None):
        """Publish one that was made as PENDING, with its comments."""
        next(said for said in self.repo(repo).reviews[number] if said["id"] == id).update(
            state=state, submitted_at=stamp(at)
        )

    @_locked
    def review_comment(self, repo, number, body, path="app.py", line=7, by=USER, at=None, review_id=None, **more):
        """Without a review to belong to, it gets an empty one, as on GitHub."""
        review_id = review_id or self.review(repo, number, "", "COMMENTED", by, at).payload["review"]["id"]
        said = build.review_comment(repo, number, body, review_id, path, line, by, at, **more)
        self.repo(repo).review_comments[number].append(said)
        item = self.repo(repo).item(number)
        return build.webhook("pull_request_review_comment", "created", repo, by, pull_request=item, comment=said)

    @_locked
    def check(
        self, repo, number, name="tests", conclusion="failure", summary="2 tests failed", at=None, log=None, notes=()
    ):
        """Without a conclusion it is still running. `notes` are its annotations, each (path, line, message)."""
        run = build.check_run(repo, self.repo(repo).item(number), name, conclusion, summary, at)
        if log:
            self.logs[run["id"]] = log
        for path, line, message in notes:
            fields = {"path": path, "start_line": line, "end_line": line, "message": message}
            self.annotations[run["id"]].append(complete("check-annotation", annotation_level="failure", **fields))
        self.repo(repo).check_runs[run["head_sha"]].append(run)
        return build.webhook(
            "check_run", "completed" if conclusion else "created", repo, "github-actions[bot]", check_run=run
        )

    @_locked
    def commit_status(self, repo, number, context, state="failure", description="The build failed", at=None):
        fields = {"context": context, "state": state, "description": description, "updated_at": stamp(at)}
        sha = self.repo(repo).item(number)["head"]["sha"]
        self.repo(repo).statuses[sha].append(complete("simple-commit-status", id=build.new_id(), **fields))

    @_locked
    def rename(self, repo, new_name, by=USER):
        """The old name redirects from now on."""
        renamed = self.repo(repo)
        owner, old_name = renamed.name.split("/")
        renamed.name = f"{owner}/{new_name}"
        self.repositories[renamed.name.lower()] = renamed
        changes = {"repository": {"name": {"from": old_name}}}
        return build.webhook("repository", "renamed", renamed.name, by, changes=changes)
