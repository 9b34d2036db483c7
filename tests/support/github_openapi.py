"""GitHub's published OpenAPI description: the judge of the fake's requests and replies."""

import hashlib
import json
import os
from functools import cache, lru_cache

from openapi_schema_validator import OAS30Validator, oas30_format_checker

from tests.support import fake_github_graphql
from tests.support.programs import npm_dir

PACKAGE = "@octokit/openapi@24.0.0"

_REPO = "/repos/{owner}/{repo}"
# In the order in which they are tried: /issues/comments comes before /issues/{issue_number}.
OPERATIONS = {
    "user": ("GET", "/user"),
    "user_repositories": ("GET", "/user/repos"),
    "app": ("GET", "/app"),
    "installations": ("GET", "/app/installations"),
    "create_token": ("POST", "/app/installations/{installation_id}/access_tokens"),
    "installation_repositories": ("GET", "/installation/repositories"),
    "rate_limit": ("GET", "/rate_limit"),
    "repository": ("GET", _REPO),
    "team_members": ("GET", "/orgs/{org}/teams/{team_slug}/members"),
    "collaborators": ("GET", _REPO + "/collaborators"),
    "issues": ("GET", _REPO + "/issues"),
    "repository_comments": ("GET", _REPO + "/issues/comments"),
    "repository_events": ("GET", _REPO + "/issues/events"),
    "one_comment": ("GET", _REPO + "/issues/comments/{comment_id}"),
    "edit_comment": ("PATCH", _REPO + "/issues/comments/{comment_id}"),
    "react_to_comment": ("POST", _REPO + "/issues/comments/{comment_id}/reactions"),
    "issue": ("GET", _REPO + "/issues/{issue_number}"),
    "comments": ("GET", _REPO + "/issues/{issue_number}/comments"),
    "create_comment": ("POST", _REPO + "/issues/{issue_number}/comments"),
    "add_labels": ("POST", _REPO + "/issues/{issue_number}/labels"),
    "remove_label": ("DELETE", _REPO + "/issues/{issue_number}/labels/{name}"),
    "pulls": ("GET", _REPO + "/pulls"),
    "react_to_review_comment": ("POST", _REPO + "/pulls/comments/{comment_id}/reactions"),
    "repository_review_comments": ("GET", _REPO + "/pulls/comments"),
    "pull": ("GET", _REPO + "/pulls/{pull_number}"),
    "one_review": ("GET", _REPO + "/pulls/{pull_number}/reviews/{review_id}"),
    "reviews": ("GET", _REPO + "/pulls/{pull_number}/reviews"),
    "review_comments": ("GET", _REPO + "/pulls/{pull_number}/comments"),
    "reply_in_thread": ("POST", _REPO + "/pulls/{pull_number}/comments/{comment_id}/replies"),
    "check_runs": ("GET", _REPO + "/commits/{ref}/check-runs"),
    "combined_status": ("GET", _REPO + "/commits/{ref}/status"),
    "annotations": ("GET", _REPO + "/check-runs/{check_run_id}/annotations"),
    "job_log": ("GET", _REPO + "/actions/jobs/{job_id}/logs"),
    "workflow_runs": ("GET", _REPO + "/actions/runs"),
    "graphql": ("POST", "/graphql"),  # its judge is GitHub's GraphQL schema
}
_SCHEMAS = [
    "basic-error", "check-run", "full-repository", "installation", "installation-token", "integration", "issue",
    "issue-comment", "issue-event", "label", "public-user", "pull-request-review", "pull-request-review-comment",
    "pull-request-simple", "reaction", "repository", "simple-commit-status", "simple-user", "combined-commit-status",
    "rate-limit-overview", "pull-request", "check-annotation", "collaborator",
]  # fmt: skip
# GitHub's guides give these for every endpoint; the description lists them only here and there.
_GENERAL = {301, 304, 307, 401, 403, 404, 429}
_BY_FORMAT = {"uri": "https://github.com/", "date-time": "2020-01-01T00:00:00Z"}
_BY_TYPE = {"string": "", "integer": 0, "number": 0, "boolean": False}


@cache
def description():
    """The part that the fake serves, with references resolved. The whole is 13 MB, so this is kept on disk."""
    modules = npm_dir(PACKAGE)
    wanted = hashlib.sha256(repr((OPERATIONS, _SCHEMAS)).encode()).hexdigest()[:12]
    trimmed = modules.parent / f"trimmed-{wanted}.json"
    if not trimmed.exists():
        whole = json.loads((modules / "@octokit/openapi/generated/api.github.com.json").read_bytes())
        part = {
            "operations": {
                name: whole["paths"][path][method.lower()]
                for name, (method, path) in OPERATIONS.items()
                if name != "graphql"
            },
            "schemas": {name: whole["components"]["schemas"][name] for name in _SCHEMAS},
        }
        draft = trimmed.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(_resolved(part, whole)))
        draft.replace(trimmed)
    return json.loads(trimmed.read_bytes())


def _resolved(node, whole):
    if isinstance(node, list):
        return [_resolved(child, whole) for child in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        return _resolved(whole["components"][section][name], whole)
    if node.get("nullable") is True and len(node.get("allOf", ())) == 1:  # GitHub's way to write "that, or null"
        return _resolved(node["allOf"][0], whole) | {"nullable": True}
    return {
        key: _resolved(value, whole)
        for key, value in node.items()
        if key not in ("example", "examples", "discriminator") and not (key == "description" and isinstance(value, str))
    }


def complete(schema, **given):
    """An object with these fields, and a blank for each other field that the named schema requires."""
    return _completed(description()["schemas"][schema], given)


def _completed(schema, given):
    fields = schema.get("properties", {})
    blanks = {name: _blank(fields[name]) for name in schema.get("required", []) if name not in given}
    nested = {name: _completed(fields.get(name, {}), value) for name, value in given.items() if isinstance(value, dict)}
    return blanks | given | nested


def _blank(schema):
    if schema.get("nullable"):
        return None
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return _blank(choices[0])
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] in ("object", "array"):
        return _completed(schema, {}) if schema["type"] == "object" else []
    return _BY_FORMAT.get(schema.get("format"), _BY_TYPE[schema["type"]])


def request_violations(name, path, query, body):
    if name == "graphql":
        return fake_github_graphql.violations(body)
    operation = description()["operations"][name]
    declared = {(p["in"], p["name"]): p["schema"] for p in operation.get("parameters", [])}
    found = []
    for place, values in (("path", path), ("query", query)):
        for key, text in values.items():
            if (schema := declared.get((place, key))) is None:
                found.append(f"there is no parameter {key}")
            else:
                found += _errors(schema, int(text) if schema.get("type") == "integer" and text.isdigit() else text)
    expected = operation.get("requestBody")
    if body is None:
        return found + (["the body is missing"] if expected and expected.get("required") else [])
    if expected is None:
        return [*found, "it takes no body"]
    return found + _errors(expected["content"]["application/json"]["schema"], body)


def reply_violations(name, status, body):
    if name == "graphql":  # the schema has made the reply
        return []
    if status >= 300:
        if str(status) in description()["operations"][name]["responses"] or status in _GENERAL or status >= 500:
            return _errors(description()["schemas"]["basic-error"], body)
        return [f"it never answers {status}"]
    # One element at a time, since a page is mostly what the page before it was.
    parts = [[element] for element in body] if body and isinstance(body, list) else [body]
    return [error for part in parts for error in _success_errors(name, status, json.dumps(part))]


@lru_cache(maxsize=4096)
def _success_errors(name, status, text):
    if not (reply := description()["operations"][name]["responses"].get(str(status))):
        return [f"it never answers {status}"]
    return _errors(reply["content"]["application/json"]["schema"], json.loads(text))


def _errors(schema, value):
    validator = OAS30Validator(schema, format_checker=oas30_format_checker)
    return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(value)]
