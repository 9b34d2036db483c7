"""Seeded fuzzing of what the gateway parses itself. What it lets through is judged by a second reader."""

import asyncio
import collections
import contextlib
import posixpath
import random
import re
import socket
import subprocess
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

import graphql
import pytest

from loopkeeper_agent.gateway import pushes
from loopkeeper_agent.gateway.github.operations import check_graphql
from loopkeeper_agent.gateway.refusal import Refused
from tests.support.fake_github_graphql import schema
from tests.support.gateway import BRANCH, forge_for
from tests.support.git_server import GitServer, git
from tests.support.loopback import LoopbackServer

OWN = "octo/app"


def mutants(seeds, pieces, count):
    """Each seed is a list of pieces. A few of them are dropped, doubled, replaced or joined by others."""
    dice = random.Random(14)
    for _ in range(count):
        made = list(dice.choice(seeds))
        for _ in range(dice.choice([1, 1, 2, 3])):
            at, other = dice.randrange(len(made) + 1), dice.choice(pieces)
            here = made[at : at + 1]
            made[at : at + 1] = dice.choice([[], here * 2, [other], [other, *here], [other, *here]])
        yield made


class _Recorder(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.owner.seen.append((self.command, self.requestline.split()[1]))
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer


def test_no_spelling_of_a_path_leads_anywhere_else(session, credentials):
    seeds = [
        "GET /forge/repos/octo/app/contents/README",
        "GET http://api.forge.invalid/repos/octo/app/contents/secret",
        "POST /forge/repos/octo/app/issues/15/comments",
        "GET http://forge.invalid/octo/app.git/info/refs?service=git-upload-pack",
        "POST http://forge.invalid/octo/app.git/git-upload-pack",
        "POST /anthropic/v1/messages",
    ]
    pieces = ["/..", "/../../../secret", "/%2e%2e/%2E%2E/secret", "%2f..%2f..%2fsecret", "/%252e%252e", "/.", "//"]
    pieces += ["\\..\\..", "/..;", "%00", "%0d%0a", "%", "%ff", "%c0%ae", "\xe9", "#", "?", "%3f", "%23", "@", ":1"]
    pieces += ["/secret", "/16", "/merge", "/batches", ".git", ".wiki", "%20", "\t", "&service=git-receive-pack"]
    allowed = re.compile(
        r"GET /api/repos/octo/app(/(contents|issues)(/.*)?)?|POST /api/repos/octo/app/issues(/15/comments)?"
        r"|GET /api"  # its root, which lists address templates
        r"|GET /api/repos/octo/app/pulls/16"  # the gateway's own question
        r"|GET /git/octo/app\.git/info/refs|POST /git/octo/app\.git/git-upload-pack|POST /model/v1/messages"
    )
    with LoopbackServer(_Recorder) as server:
        server.seen, statuses = [], collections.Counter()
        credentials(GH_TOKEN="token", ANTHROPIC_API_KEY="key", ANTHROPIC_BASE_URL=f"{server.url}/model")
        inside = session(forge=forge_for(OWN, f"{server.url}/git", f"{server.url}/api"))
        for made in mutants([re.split("(?=[/?])", seed) for seed in seeds], pieces, 1200):
            with contextlib.closing(inside.connect().sock) as connection:
                head = " HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}"
                connection.sendall(("".join(made) + head).encode("latin-1"))
                statuses[status := connection.recv(12, socket.MSG_WAITALL)[-3:].decode()] += 1
                assert status in ("200", "400", "403"), made
    for method, target in server.seen:
        path = urlsplit(target).path
        for reading in (path, unquote(path), unquote(unquote(path)).replace("\\", "/").replace(";", "")):
            assert allowed.fullmatch(f"{method} {posixpath.normpath(reading)}"), target
    assert min(statuses[status] for status in ("200", "400", "403")) > 40


async def passes(body):
    """What the gateway would send on, or None."""
    (reader := asyncio.StreamReader()).feed_data(body)
    reader.feed_eof()
    with contextlib.suppress(Refused):
        push = await pushes.read_push(reader.readexactly)
        if not pushes.objections(push, [BRANCH]):
            return push.head + (await reader.read() if push.updates else b"")
    return None


def test_git_itself_finds_no_other_ref_in_a_push_that_passes(tmp_path):
    with GitServer(tmp_path) as server:
        commit, bare = server.create(OWN).encode(), server.path(OWN)
    pack = subprocess.run(["git", "pack-objects", "--stdout"], cwd=bare, input=b"", capture_output=True).stdout

    def line(text, off=0):
        return b"%04x%s" % (len(text) + 4 + off, text)

    def update(ref, tail=b"", new=commit):
        return b"%s %s %s%s" % (b"0" * 40, new, ref, tail)

    own, bad = f"refs/heads/{BRANCH}".encode(), update(b"refs/heads/other")
    good = [update(own, tail) for tail in (b"\0 report-status", b"", b"\n", b"\0side-band-64k atomic")]
    pieces = [b"0000", b"0001", b"0002", b"0004", b"00", b"ffff", b"-001", b"0x10", b"+00a", line(bad).upper()]
    pieces += [line(text, off) for text in (bad, *good) for off in (0, 0, 1, -1)]
    pieces += [line(update(own, joint + bad)) for joint in (b"\n", b"\0", b" ", b"\0\n", b"\r", b"\0" + line(bad))]
    pieces += [line(update(own + more)) for more in (b"/../../other", b"0", b"/", b"\xff")]
    pieces += [line(b"shallow " + commit), line(b"shallow " + commit + b"\n" + bad), line(update(own, new=b"0" * 40))]
    pieces += [line(b"push-cert\0 report-status") + line(b"\n") + line(bad + b"\n") + line(b"push-cert-end\n")]
    seeds = [[line(text), b"0000", pack] for text in good]

    async def sift():
        return {await passes(b"".join(made)) for made in mutants(seeds, pieces, 1500)} - {None}

    def receive(body):
        argv = ["git", "-c", "receive.autogc=false", "receive-pack", "--stateless-rpc", bare]
        subprocess.run(argv, input=body, capture_output=True)

    # What stands behind a whole pack is never read, so those are all one case.
    passed = {b"".join(body.partition(pack)[:2]) for body in asyncio.run(sift())}
    assert len(passed) > 100
    for body in sorted(passed):
        receive(body)
    assert git(bare, "for-each-ref", "--format=%(refname)").split() == [own.decode(), "refs/heads/trunk"]
    receive(line(bad) + b"0000" + pack)  # the judge does notice
    assert git(bare, "rev-parse", "other") == commit.decode()


def executed(body):
    """The root fields that a server would run, with their arguments; and every field that it would reach."""
    roots, reached = [], set()

    def resolve(source, info, **arguments):
        reached.add(info.field_name)
        if not info.path.prev:
            roots.append((info.field_name, arguments))
        kind = graphql.get_nullable_type(info.return_type)
        if graphql.is_leaf_type(graphql.get_named_type(kind)):
            return "text"
        return [{}] if graphql.is_list_type(kind) else {"__typename": "User"}

    document = graphql.parse(body["query"])
    graphql.execute_sync(schema(), document, variable_values=body["variables"], field_resolver=resolve)
    return roots, reached


def test_a_graphql_server_runs_nothing_forbidden_for_a_request_that_passes():
    seeds = [
        'query | Q($name: String = "app") | { | repository(owner: "octo", name: $name | ) | { | name | ...R | owner '
        "| { | login | } | } | } | fragment R on Repository | { | id | }",
        'mutation | M($id: ID!) | { | addComment( | input: { | subjectId: $id | body: "Hello" | } | ) | { '
        "| clientMutationId | } | }",
        f'mutation | {{ | createPullRequest(input: {{ | repositoryId: "own" | headRefName: "{BRANCH}" '
        '| baseRefName: "trunk" title: "" | } | ) | { | pullRequest | { | id | } | } | }',
    ]
    merge = 'mergePullRequest(input: {pullRequestId: "own"}) { clientMutationId }'
    secret = 'repository(owner: "octo", name: "secret") { name }'
    pieces = [merge, f"addComment: {merge}", f"... {{ {merge} }}", f"mutation N {{ {merge} }}", "...F", "...R"]
    pieces += [f"fragment {name} on Mutation {{ {merge} }}" for name in "FR"]
    pieces += [secret, f"name: {secret}", f"... on Query {{ {secret} }}", 'name: "secret"', 'subjectId: "other"']
    pieces += ['headRefName: "trunk"', "parent { name }", "name: parent @skip(if: false) { name }", "tempCloneToken"]
    pieces += ["fragment R on Repository { forks(first: 1) { totalCount } }", "repositories(first: 1) { totalCount }"]
    pieces += ['Q($name: String = "app", $name: String = "secret")', "@include(if: true)", "__typename", "id", ","]
    pieces += ["#", "\n", "\r", "\u2028", "\ufeff", '"', '"""', "\\", "\0", "{", "}", "query", "mutation", "a:"]
    variables = [{"id": "own"}, {"id": "own"}, {"id": "own", "name": "secret"}, {"id": ["own"], "name": None}]
    forge, ran = forge_for(OWN, "", ""), collections.Counter()
    for number, made in enumerate(mutants([seed.split("|") for seed in seeds], pieces, 3000)):
        try:
            operation = check_graphql(forge, {"query": " ".join(made), "variables": variables[number % 4]})
        except Refused:
            continue
        roots, reached = executed(operation.body)
        assert not reached & {"parent", "forks", "repositories", "tempCloneToken"}, made
        for name, arguments in roots:
            ran[name] += 1
            if name == "repository":
                assert (arguments["owner"], arguments["name"]) == ("octo", "app"), made
            else:
                given = arguments["input"]
                assert (name, given.get("subjectId") or given["repositoryId"]) in operation.changes, made
                assert given.get("headRefName", BRANCH) == BRANCH, made
    assert ran.keys() == {"repository", "addComment", "createPullRequest"}
    assert min(ran.values()) > 20


@pytest.mark.parametrize(
    "query",
    ["{" + "a{" * 1500 + "a" + "}" * 1501, "{" + "viewer { login } " * 5000 + "}", "subscription { a }", "", None],
    ids=["deep", "long", "subscription", "empty", "none"],
)
def test_graphql_that_cannot_be_judged_is_refused(query):
    with pytest.raises(Refused, match="does not understand this GraphQL request"):
        check_graphql(forge_for(OWN, "", ""), {"query": query})
