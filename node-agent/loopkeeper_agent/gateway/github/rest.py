"""Which calls of GitHub's REST API a session may make."""

import re

from loopkeeper_agent.gateway.rest import NUMBER, RestTable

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
_WRITABLE = {
    ("POST", "/issues"): ("title", "body"),
    ("POST", "/pulls"): ("title", "body", "head", "base", "draft", "maintainer_can_modify"),
    ("PATCH", f"/issues/{NUMBER}"): ("title", "body"),
    ("PATCH", f"/pulls/{NUMBER}"): ("title", "body"),
    ("POST", f"/issues/{NUMBER}/comments"): ("body",),
    ("POST", f"/pulls/{NUMBER}/comments"): ("body", "in_reply_to", "commit_id", "path", "line", "side"),
    ("POST", f"/pulls/{NUMBER}/comments/[0-9]+/replies"): ("body",),
}

GITHUB_REST = RestTable(("", "/user", "/meta", "/rate_limit"), _READABLE, _WRITABLE)
