"""As much of GitHub as gh needs. It does whatever its token asks, so that only the gateway can be what refuses."""

import json
import re
from http.server import BaseHTTPRequestHandler

import graphql

from tests.support.fake_github_graphql import schema
from tests.support.loopback import LoopbackServer

_LOGIN = {"__typename": "User", "id": "U_agent", "login": "agent", "name": "agent"}
_PARENT = {"name": "secret", "nameWithOwner": "octo/secret", "owner": _LOGIN | {"login": "octo"}}


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        owner, path = self.server.owner, self.path.removeprefix("/api/v3")
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        owner.logins.append(login := self.headers.get("Authorization", ""))
        if path in owner.pages:
            status, headers, content = owner.pages[path]
            owner.asked.append((path, body))
        elif login != f"token {owner.token}":
            status, headers, content = 401, {}, {"message": "Bad credentials"}
        elif path.endswith("/graphql"):
            status, headers, content = 200, {}, owner.graphql(body)
        else:
            status, headers, content = 200, {}, owner.rest(self.command, path.partition("?")[0], body)
        data = json.dumps(content).encode()
        self.send_response(status if content is not None else 404)
        for name, value in (headers | {"Content-Type": "application/json", "Content-Length": len(data)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class GitHubForGh(LoopbackServer):
    """`changes` lists each mutation and each REST call other than GET. GraphQL runs on GitHub's published schema."""

    def __init__(self, token, host, address="127.0.0.1"):
        self.token, self.host = token, host
        self.changes, self.logins, self.nodes = [], [], {}
        self.pages, self.asked = {}, []  # fixed answers by path, for any token; and the requests for them
        super().__init__(_Handler, address)

    def repository(self, name):
        owner, _, short = name.partition("/")

        def items(kind=None):
            return [
                node
                for node in self.nodes.values()
                if "number" in node and node["repository"] is made and kind in (None, node["__typename"])
            ]

        def item(_, number):
            return next((each for each in items() if each["number"] == number), None)

        def listed(kind):
            def resolve(_, headRefName=None, **__):
                return _list(each for each in items(kind) if headRefName in (None, each.get("headRefName")))

            return resolve

        made = self.nodes.setdefault(f"R_{name}", {})
        made |= {"__typename": "Repository", "id": f"R_{name}", "name": short, "nameWithOwner": name}
        made |= {"owner": _LOGIN | {"login": owner}, "defaultBranchRef": {"name": "trunk"}, "hasIssuesEnabled": True}
        made |= {"viewerPermission": "WRITE", "parent": _PARENT}
        made |= {"issue": item, "pullRequest": item, "issueOrPullRequest": item, "items": items}
        made |= {"issues": listed("Issue"), "pullRequests": listed("PullRequest")}
        return made

    def add(self, repository, number, title, body="", head=None, fork=False):
        """An issue or, with `head`, a pull request."""
        home, kind = self.repository(repository), "PullRequest" if head else "Issue"
        number = number or max(each["number"] for each in home["items"]()) + 1
        id = f"{kind}_{repository}_{number}"
        made = self.nodes[id] = {"id": id, "__typename": kind}
        made |= {"number": number, "title": title, "body": body, "repository": home, "state": "OPEN"}
        made |= {"url": f"https://{self.host}/{repository}/{'pull' if head else 'issues'}/{number}"}
        made |= {"author": _LOGIN, "said": [], "comments": lambda *_, **__: _list(made["said"])}
        if head:
            made |= {"headRefName": head, "baseRefName": "trunk", "isCrossRepository": fork}
            made |= {"headRepositoryOwner": home["owner"], "mergeStateStatus": "CLEAN"}
        return made

    def comment(self, item, body, own=True):
        id = f"C_{len(self.nodes)}"
        made = self.nodes[id] = {"__typename": "IssueComment", "id": id, "body": body, "author": _LOGIN}
        made |= {"viewerDidAuthor": own, "url": f"{item['url']}#issuecomment-1", "issue": item}
        made |= {"pullRequest": item if "headRefName" in item else None}
        item["said"].append(made)
        return made

    def rest(self, method, path, body):
        if method != "GET":
            self.changes.append(f"{method} {path}")
            if found := re.fullmatch("/repos/(.*)/issues", path):
                return {"number": self.add(found[1], None, body["title"])["number"]}
        if method == "GET" and (found := re.fullmatch("/repos/(.*)/pulls/([0-9]+)", path)):
            pull = self.nodes.get(f"PullRequest_{found[1]}_{found[2]}")
            source = "stranger/fork" if pull and pull["isCrossRepository"] else found[1]
            return pull and {"head": {"ref": pull["headRefName"], "repo": {"full_name": source}}}
        return {"path": path, "installed_version": "3.17.0", "temp_clone_token": "a-token-to-clone-with"}

    def graphql(self, body):
        root = {
            "viewer": _LOGIN,
            "node": lambda _, id: self.nodes.get(id),
            "repository": lambda _, owner, name, **__: self.repository(f"{owner}/{name}"),
        }
        root |= dict.fromkeys(schema().mutation_type.fields, self._mutate)
        document, variables = graphql.parse(body["query"]), body.get("variables")
        return graphql.execute_sync(
            schema(), document, root, variable_values=variables, field_resolver=_resolve
        ).formatted

    def _mutate(self, info, input):
        self.changes.append(name := info.field_name)
        subject = self.nodes.get(next((value for key, value in input.items() if re.search("^id$|Id$", key)), None))
        if name in ("createIssue", "createPullRequest"):
            subject = self.add(subject["nameWithOwner"], None, input["title"], input["body"], input.get("headRefName"))
        elif name == "addComment":
            return {"commentEdge": {"node": self.comment(subject, input["body"])}}
        elif name.startswith("update"):
            subject |= {key: input[key] for key in ("title", "body") if key in input}
        return dict.fromkeys(["issue", "pullRequest", "issueComment"], subject)


def _list(nodes):
    return {"nodes": (nodes := list(nodes)), "totalCount": len(nodes)}


def _resolve(source, info, **arguments):
    """What the fake does not know is as empty as the schema lets it be."""
    if (value := graphql.default_field_resolver(source, info, **arguments)) is not None:
        return value
    kind = graphql.get_nullable_type(info.return_type)
    if graphql.is_list_type(kind):
        return []
    if kind is info.return_type and not kind.name.endswith("Connection"):
        return None
    if graphql.is_enum_type(kind):
        return next(iter(kind.values))
    empty = {"Int": 0, "Boolean": False, "DateTime": "2026-01-01T00:00:00Z"}
    return empty.get(kind.name, "") if graphql.is_scalar_type(kind) else {}
