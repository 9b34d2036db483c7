"""The fake's REST endpoints: one method for each operation in github_openapi.OPERATIONS."""

import time
from dataclasses import dataclass, field

from tests.support import fake_github_graphql
from tests.support import github_events as build
from tests.support.github_openapi import complete

MAX_COMMENT = 65536
_PERMISSIONS = {
    "check_runs": "checks",
    "annotations": "checks",
    "combined_status": "statuses",
    "job_log": "actions",
    "workflow_runs": "actions",
    "team_members": "members",
}
_ROLES = ["read", "write", "maintain", "admin"]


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

    def refusal(self, operation):
        lacks = _PERMISSIONS.get(operation) in self.github.lacking
        return error(403, "Resource not accessible by personal access token") if lacks else None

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
        granted = {
            name: "read" if f"{name}: write" in self.github.lacking else "write" for name in ("issues", "pull_requests")
        }
        return self.page(
            [complete("installation", id=n, account=each, permissions=granted) for n, each in enumerate(accounts, 1)]
        )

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
        if self.number not in self.repo.gone:
            home = {"repository_url": f"https://api.github.com/repos/{self.repo.name}"}
            return Answer(200, build.as_issue(self.repo.item(self.number)) | home | self.comment_count())
        if to := self.repo.gone[self.number]:
            return error(301, "Moved Permanently", {"Location": f"{self.github.url}/repos/{to[0]}/issues/{to[1]}"})
        return error(410, "This issue was deleted")

    def comment_count(self):
        return {"comments": len(self.repo.comments[self.number])}

    def issues(self):
        return self.page(self.ordered(self.repo.items.values(), "desc"), build.as_issue)

    def team_members(self):
        logins = self.github.teams.get(f"{self.path['org']}/{self.path['team_slug']}")
        return error(404, "Not Found") if logins is None else self.page(logins, build.user)

    def collaborators(self):
        def show(login):
            rank = _ROLES.index(self.repo.roles[login])
            permissions = {name: rank >= n for n, name in enumerate(["pull", "push", "maintain", "admin"])}
            return complete("collaborator", **build.user(login), permissions=permissions)

        return self.page(list(self.repo.roles), show)

    def graphql(self):
        return Answer(200, fake_github_graphql.answer(self.github, self.body))

    def comments(self):
        return self.page(self.updated_since(self.repo.comments[self.number]))

    def updated_since(self, items):
        return [item for item in items if item["updated_at"] >= self.request.query.get("since", "")]

    def one_comment(self):
        every = (said for thread in self.repo.comments.values() for said in thread)
        said = next((said for said in every if said["id"] == int(self.path["comment_id"])), None)
        return Answer(200, said) if said else error(404, "Not Found")

    def edit_comment(self):
        if len(self.body["body"]) > MAX_COMMENT:
            return error(422, f"Body is too long (maximum is {MAX_COMMENT} characters)")
        if (found := self.one_comment()).status == 200:
            found.body.update(body=self.body["body"], updated_at=build.stamp())
        return found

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
        if head := self.request.query.get("head"):
            pulls = [p for p in pulls if f"{p['head']['repo']['owner']['login']}:{p['head']['ref']}" == head]
        return self.page(
            self.ordered(pulls, "desc" if self.request.query.get("sort", "created") == "created" else "asc")
        )

    def pull(self):
        if "head" not in (item := self.repo.item(self.number)):
            return error(404, "Not Found")
        # The first read after a change only sets off the work.
        state = self.number, item["head"]["sha"], self.number in self.repo.conflicts
        mergeable = not state[2] if state in self.repo.merge_checked else None
        self.repo.merge_checked.add(state)
        return Answer(200, complete("pull-request", **item | self.comment_count(), mergeable=mergeable))

    def one_review(self):
        found = [said for said in self.repo.reviews[self.number] if said["id"] == int(self.path["review_id"])]
        return Answer(200, found[0]) if found else error(404, "Not Found")

    def repository_review_comments(self):
        return self.page(
            self.ordered([said for thread in self.repo.review_comments.values() for said in thread], "asc")
        )

    def annotations(self):
        return self.page(self.github.annotations[int(self.path["check_run_id"])])

    def job_log(self):
        if int(self.path["job_id"]) not in self.github.logs:
            return error(404, "Not Found")
        return error(302, "Found", {"Location": f"{self.github.download_url}/download/{self.path['job_id']}"})

    def workflow_runs(self):
        return Answer(200, {"total_count": 0, "workflow_runs": []})

    def reviews(self):
        return self.page(self.repo.reviews[self.number])

    def review_comments(self):
        return self.page(self.ordered(self.updated_since(self.repo.review_comments[self.number]), "asc"))

    def reply_in_thread(self):
        first, remarks = int(self.path["comment_id"]), self.repo.review_comments[self.number]
        if not any(said["id"] == first and "in_reply_to_id" not in said for said in remarks):
            return error(404, "Not Found")
        self.github.review_comment(self.repo.name, self.number, self.body["body"], by=self.login)
        remarks[-1]["in_reply_to_id"] = first
        return Answer(201, remarks[-1])

    def check_runs(self):
        latest = list({run["name"]: run for run in self.repo.check_runs[self.path["ref"]]}.values())
        return self.page(latest, wrap=lambda page: {"total_count": len(latest), "check_runs": page})

    def combined_status(self):
        latest = list({status["context"]: status for status in self.repo.statuses[self.path["ref"]]}.values())
        return self.page(latest, wrap=lambda page: complete("combined-commit-status", statuses=page))
