"""Which calls of GitHub's REST API a session may make. Pure."""

import re
from dataclasses import dataclass

from loopkeeper_agent.gateway.forge_rules import ApiCall, check_fields, check_head, check_readable
from loopkeeper_agent.gateway.policy import Forge
from loopkeeper_agent.gateway.refusal import Refused
from loopkeeper_agent.gateway.targets import is_repository

_ANYWHERE = ("", "/user", "/meta", "/rate_limit")
_IN_REPOSITORY = re.compile(r"/repos/([^/]+/[^/]+)(/.*)?")
# Not an issue's timeline, parent or sub-issues, nor a comparison with a fork: they show other repositories.
_READABLE = re.compile(
    r"""|/issues(/[0-9]+(/comments|/labels|/reactions)?|/comments(/[0-9]+)?)?
    |/pulls(/[0-9]+(/comments|/commits|/files|/requested_reviewers|/reviews(/[0-9]+(/comments)?)?)?|/comments(/[0-9]+)?)?
    |/(contents|readme|branches|tags|labels|milestones|releases|languages|assignees|check-runs|check-suites)(/.*)?
    |/(commits|compare|statuses|tarball|zipball)(/[^:]*)?
    |/git/(blobs|commits|ref|refs|matching-refs|tags|trees)/.*
    |/actions/(runs|jobs|workflows|artifacts)(/.*)?""",
    re.VERBOSE,
)
_NUMBER = "([1-9][0-9]{0,17})"
_WRITABLE = {
    ("POST", "/issues"): ("title", "body"),
    ("POST", "/pulls"): ("title", "body", "head", "base", "draft", "maintainer_can_modify"),
    ("PATCH", f"/issues/{_NUMBER}"): ("title", "body"),
    ("PATCH", f"/pulls/{_NUMBER}"): ("title", "body"),
    ("POST", f"/issues/{_NUMBER}/comments"): ("body",),
    ("POST", f"/pulls/{_NUMBER}/comments"): ("body", "in_reply_to", "commit_id", "path", "line", "side"),
    ("POST", f"/pulls/{_NUMBER}/comments/[0-9]+/replies"): ("body",),
}
NOT_ALLOWED = "a session may read its repositories, and open, edit and comment on its own issue and pull request"


@dataclass(frozen=True)
class RestCall:
    repository: str
    rest: str  # of the path
    item: int | None = None  # the issue or pull request that it changes, which must be the session's own


def check_rest(forge: Forge, call: ApiCall) -> RestCall:
    if call.method == "GET" and call.path in _ANYWHERE:
        return RestCall(forge.repository, call.path)
    if (found := _IN_REPOSITORY.fullmatch(call.path)) and is_repository(found[1]):
        repository, rest = found[1], found[2] or ""
        check_readable(forge, repository)
        if call.method == "GET" and _READABLE.fullmatch(rest):
            return RestCall(repository, rest)
        for (method, pattern), fields in _WRITABLE.items():
            if method == call.method and forge.is_own(repository) and (write := re.fullmatch(pattern, rest)):
                check_fields(call.body, fields)
                if rest == "/pulls":
                    check_head(forge, call.body.get("head"))
                return RestCall(repository, rest, int(write[1]) if write.groups() else None)
    raise Refused(f"this call is not allowed: {NOT_ALLOWED}")
