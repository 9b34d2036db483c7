"""The fake's REST endpoints: one method for each operation in github_openapi.OPERATIONS."""

import time
from dataclasses import dataclass, field

from tests.support import github_events as build
from tests.support.github_openapi import complete

MAX_COMMENT = 65536


@dataclass
class Answer:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


def error(status, message, headers=None):
    return Answer(status, {"message": message}, headers or {})


class Call:
    """One authenticated request."""

    def __init__(self, github, request, body, login):
        self.github, self.request, self.body, self.login = github, request, body, login
        path = self.path = request.match_info
        self.repo = github.repo(f"{path['owner']}/{path['repo']}") if "repo" in path else None
        self.number = int(path.get("issue_number") or path.get("pull_number") or 0)

    def page(self, items, show=lambda item: item, wrap=lambda items: items):
        query, url = self.request.query, self.request.url
        size, number = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        last = -(-len(items) // size)
        links = [f'<{url.update_query(page=n)}>; rel="{rel}"' for rel, n in (("next", number + 1), ("last", last))]
        body = wrap([show(item) for item in items[(number - 1) * size : number * size]])
        return Answer(200, body, {"Link": ", ".join(links)} if number < last else {})

    def ordered(self, items, direction):
        query = self.request.query
        key = f"{query.get('sort', 'created')}_at"
        return sorted(items, key=lambda i: (i[key], i["id"]), reverse=query.get("direction", direction) == "desc")

    def all_repositories(self):
        return list({repo.id: repo for repo in self.github.repositories.values()}.values())

    def user(self):
        if self.login.endswith("[bot]"):
            return error(403, "Resource not accessible by integration")
        return Answer(200, complete("public-user", **build.user(self.login)))

    def user_repositories(self):
        return self.page(self.all_repositories(), lambda repo: build.repository(repo.name, repo.id))

    def app(self):
        return Answer(200, complete("integration", slug=self.github.app_slug, owner=build.user("octo")))

    def installations(self):
        # The description wants an account to be a user and an enterprise at once.
        enterprise = {"name": "", "slug": "", "created_at": None, "updated_at": None}
        accounts = [build.user(owner) | enterprise for owner in self.github.installed_on]
        return self.page([complete("installation", id=n, account=each) for n, each in enumerate(accounts, 1)])

    def create_token(self):
        token, expires = f"ghs_{build.new_id()}", time.time() + self.github.token_lifetime
        self.github.installation_tokens[token] = expires
        return Answer(201, complete("installation-token", token=token, expires_at=build.stamp(expires)))

    def installation_repositories(self):
        known = self.all_repositories()
        return self.page(
            known,
            lambda repo: build.repository(repo.name, repo.id),
            lambda page: {"total_count": len(known), "repositories": page},
        )

    def rate_limit(self):
        core = {"limit": self.github.rate_limit, "remaining": self.github.rate_remaining}
        return Answer(200, complete("rate-limit-overview", resources={"core": core}, rate=core))

    def repository(self):
        return Answer(200, build.repository(self.repo.name, self.repo.id, "full-repository"))

    def repository_comments(self):
        return self.page(self.ordered([said for thread in self.repo.comments.values() for said in thread], "asc"))

    def repository_events(self):
        newest_first = sorted(self.repo.events, key=lambda e: (e[1]["created_at"], e[1]["id"]), reverse=True)
        return self.page(newest_first, lambda e: e[1] | {"issue": build.as_issue(self.repo.item(e[0]))})

    def issue(self):
        return Answer(200, build.as_issue(self.repo.item(self.number)))

    def comments(self):
        return self.page(self.repo.comments[self.number])

    def create_comment(self):
        if len(self.body["body"]) > MAX_COMMENT:
            return error(422, f"Body is too long (maximum is {MAX_COMMENT} characters)")
        made = self.github.comment(self.repo.name, self.number, self.body["body"], self.login)
        return Answer(201, made.payload["comment"])

    def add_labels(self):
        for name in self.body["labels"]:
            self.github.label(self.repo.name, self.number, name, self.login)
        return Answer(200, self.repo.item(self.number)["labels"])

    def remove_label(self):
        labels = self.repo.item(self.number)["labels"]
        others = [label for label in labels if label["name"] != self.path["name"]]
        if others == labels:
            return error(404, "Label does not exist")
        self.repo.touch(self.number, labels=others)
        return Answer(200, others)

    def react_to_comment(self, threads=None):
        id, content = int(self.path["comment_id"]), self.body["content"]
        threads = self.repo.comments if threads is None else threads
        if not any(said["id"] == id for thread in threads.values() for said in thread):
            return error(404, "Not Found")
        if is_new := content not in self.github.reactions[id]:
            self.github.reactions[id].append(content)
        return Answer(201 if is_new else 200, complete("reaction", content=content, user=build.user(self.login)))

    def react_to_review_comment(self):
        return self.react_to_comment(self.repo.review_comments)

    def pulls(self):
        state = self.request.query.get("state", "open")
        pulls = [item for item in self.repo.items.values() if "head" in item and state in ("all", item["state"])]
        return self.page(
            self.ordered(pulls, "desc" if self.request.query.get("sort", "created") == "created" else "asc")
        )

    def reviews(self):
        return self.page(self.repo.reviews[self.number])

    def review_comments(self):
        return self.page(self.repo.review_comments[self.number])

    def check_runs(self):
        latest = list({run["name"]: run for run in self.repo.check_runs[self.path["ref"]]}.values())
        return self.page(latest, wrap=lambda page: {"total_count": len(latest), "check_runs": page})

    def combined_status(self):
        latest = list({status["context"]: status for status in self.repo.statuses[self.path["ref"]]}.values())
        return self.page(latest, wrap=lambda page: complete("combined-commit-status", statuses=page))
