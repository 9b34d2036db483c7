"""GitHub's objects, the webhooks that carry them, and their signature.

The builders here keep no state: `commented("octo/repo", 1, "hello").send(url, secret)` is a whole test step.
For something that the poller can see as well, use the same verbs on `FakeGitHub`.
"""

import hashlib
import hmac
import http.client
import itertools
import json
import time
import uuid
import zlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import urlencode, urlsplit

from tests.support.github_openapi import complete

USER = "alice"  # who acts unless a test says otherwise; put it in github.authorizedUsers
LABEL = "loopkeeper"
MARKER = "<!-- the-loop:agent-comment -->"

_ids = itertools.count(int(time.time() * 1000))


def new_id():
    return next(_ids)


def stamp(at=None):
    """GitHub's spelling of a time given in seconds since 1970; by default now."""
    return datetime.fromtimestamp(time.time() if at is None else at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def signature(secret, body):
    return "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()


@dataclass(frozen=True)
class Reply:
    status: int
    text: str


def post(url, body, headers):
    """Raises OSError or http.client.HTTPException if there is no answer."""
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=30)
    try:
        connection.request("POST", address.path, body, headers)
        reply = connection.getresponse()
        return Reply(reply.status, reply.read().decode())
    finally:
        connection.close()


@dataclass(frozen=True)
class Webhook:
    event: str
    payload: dict
    delivery: str = field(default_factory=lambda: str(uuid.uuid4()))

    def request(self, secret, form=False):
        """The body and the headers."""
        text = json.dumps(self.payload, ensure_ascii=False)
        body = (urlencode({"payload": text}) if form else text).encode()
        return body, {
            "Content-Type": "application/x-www-form-urlencoded" if form else "application/json",
            "X-GitHub-Event": self.event,
            "X-GitHub-Delivery": self.delivery,
            "X-Hub-Signature-256": signature(secret, body),
        }

    def send(self, url, secret, form=False):
        return post(url, *self.request(secret, form))


PING = Webhook("ping", {"hook_id": 1})


def user(login):
    """None is a deleted account."""
    if login is None:
        return None
    kind = "Bot" if login.endswith("[bot]") else "User"
    return complete("simple-user", login=login, id=zlib.crc32(login.lower().encode()), type=kind)


def repository(repo, id=None, schema="repository"):
    owner, name = repo.split("/")
    return complete(
        schema,
        id=id or zlib.crc32(repo.lower().encode()),
        name=name,
        default_branch="main",
        full_name=repo,
        owner=user(owner),
        html_url=f"https://github.com/{repo}",
    )


def label(name):
    return complete("label", name=name, color="ededed")


def _item(repo, number, page, title, body, author, labels, at):
    return {
        "id": new_id(),
        "node_id": f"I_{new_id()}",
        "number": number,
        "title": title,
        "body": body,
        "user": user(author),
        "labels": [label(name) | {"description": ""} for name in labels],
        "state": "open",
        "html_url": f"https://github.com/{repo}/{page}/{number}",
        "created_at": stamp(at),
        "updated_at": stamp(at),
    }


def issue(repo, number, title="Fix the login page", body="It shows an error.", author=USER, labels=(), at=None):
    return complete("issue", **_item(repo, number, "issues", title, body, author, labels, at))


def pull(repo, number, title="Fix it", body="", author=USER, labels=(), at=None, branch="fix", sha="a" * 40, fork=None):
    side = {"repo": repository(repo), "user": user(repo.split("/")[0])}
    return complete(
        "pull-request-simple",
        **_item(repo, number, "pull", title, body, author, labels, at),
        head=side | {"ref": branch, "sha": sha, "repo": repository(fork or repo)},
        base=side | {"ref": "main", "sha": "0" * 40},
    )


def as_issue(item):
    """A pull request as the issues API and the issue_comment event show it."""
    if "head" not in item:
        return item
    shared = "id node_id number title body user labels state html_url created_at updated_at closed_at"
    link = {"html_url": item["html_url"], "merged_at": item["merged_at"]}
    return complete("issue", **{key: item[key] for key in shared.split()}, pull_request=link)


def comment(repo, number, body, by=USER, at=None):
    id = new_id()
    return complete(
        "issue-comment",
        id=id,
        node_id=f"IC_{id}",
        body=body,
        user=user(by),
        html_url=f"https://github.com/{repo}/issues/{number}#issuecomment-{id}",
        issue_url=f"https://api.github.com/repos/{repo}/issues/{number}",
        created_at=stamp(at),
        updated_at=stamp(at),
    )


def review(repo, number, body, state="COMMENTED", by=USER, at=None):
    id = new_id()
    url = f"https://github.com/{repo}/pull/{number}#pullrequestreview-{id}"
    submitted = {} if state == "PENDING" else {"submitted_at": stamp(at)}
    return complete("pull-request-review", id=id, body=body, state=state, user=user(by), html_url=url, **submitted)


def review_comment(repo, number, body, review_id, path="app.py", line=7, by=USER, at=None, **more):
    id = new_id()
    return complete(
        "pull-request-review-comment",
        id=id,
        pull_request_review_id=review_id,
        body=body,
        path=path,
        node_id=f"PRRC_{id}",
        pull_request_url=f"https://api.github.com/repos/{repo}/pulls/{number}",
        **({"line": line} if line else {}),  # an outdated one has none
        **more,
        user=user(by),
        html_url=f"https://github.com/{repo}/pull/{number}#discussion_r{id}",
        created_at=stamp(at),
        updated_at=stamp(at),
    )


def check_run(repo, item, name, conclusion="failure", summary="2 tests failed", at=None):
    id = new_id()
    sides = {
        side: {
            "ref": item[side]["ref"],
            "sha": item[side]["sha"],
            "repo": {"id": item[side]["repo"]["id"], "name": item[side]["repo"]["name"], "url": ""},
        }
        for side in ("head", "base")
    }
    return complete(
        "check-run",
        id=id,
        name=name,
        head_sha=item["head"]["sha"],
        status="completed" if conclusion else "in_progress",
        conclusion=conclusion,
        completed_at=stamp(at) if conclusion else None,
        html_url=f"https://github.com/{repo}/runs/{id}",
        output={"summary": summary},
        pull_requests=[{"id": item["id"], "number": item["number"], "url": "", **sides}],
    )


def webhook(event, action, repo, by=USER, **parts):
    sender = user(by or "ghost")
    payload = {"action": action, **parts, "repository": repository(repo), "sender": sender}
    return Webhook(event, json.loads(json.dumps(payload)))  # a copy: later changes must not reach it


def item_changed(action, repo, item, by=USER, **parts):
    if "head" in item:
        return webhook("pull_request", action, repo, by, number=item["number"], pull_request=item, **parts)
    return webhook("issues", action, repo, by, issue=item, **parts)


def labeled(repo, number, name=LABEL, by=USER, at=None, **fields):
    return item_changed("labeled", repo, issue(repo, number, labels=[name], at=at, **fields), by, label=label(name))


def commented(repo, number, body, by=USER, at=None, **fields):
    said = comment(repo, number, body, by, at)
    return webhook("issue_comment", "created", repo, by, issue=issue(repo, number, at=at, **fields), comment=said)


def closed(repo, number, by=USER, at=None):
    return item_changed("closed", repo, issue(repo, number, at=at) | {"state": "closed", "closed_at": stamp(at)}, by)


def reopened(repo, number, by=USER, at=None):
    return item_changed("reopened", repo, issue(repo, number, at=at), by)
