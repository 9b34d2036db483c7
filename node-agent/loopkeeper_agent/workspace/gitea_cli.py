"""`gitea-cli`, with which an agent opens its pull request. It is copied into the session's home.

So it imports only the standard library. In a sandbox it talks to the gateway, which adds the token.
"""

import argparse
import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        """The token would go along."""


def _call(api: str, path: str, body: object = None) -> bytes:
    token = os.environ.get("GITEA_TOKEN")
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"token {token}"} if token else {})
    request = urllib.request.Request(api + path, None if body is None else json.dumps(body).encode(), headers)
    try:
        with urllib.request.build_opener(_NoRedirect).open(request, timeout=60) as answer:
            return bytes(answer.read())
    except urllib.error.HTTPError as error:
        hint = "; the harness credentials need a valid GITEA_TOKEN" if error.code == 401 else ""
        sys.exit(f"error: Gitea answered {error.code} {error.read(2000).decode(errors='replace').strip()}{hint}")


def _parser(repository: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("gitea-cli", description=f"Works on {repository}.", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)
    pull = commands.add_parser("pr", help="open a pull request from the current branch; push that first")
    pull.add_argument("--title", "-t", required=True)
    pull.add_argument("--base", "-B", help="the branch to merge into; by default the repository's own")
    comment = commands.add_parser("comment", help="comment on an issue or a pull request")
    comment.add_argument("number", type=int)
    for command in (pull, comment):
        text = command.add_mutually_exclusive_group(required=command is comment)
        text.add_argument("--body", "-b", default="")
        text.add_argument("--body-file", "-F", help="- for standard input")
    get = commands.add_parser("get", help="print what the API has at a path, like issues/15/comments")
    get.add_argument("path", help="below the repository, or below /api/v1 if it starts with /")
    return parser


def main(api: str, repository: str, *words: str) -> None:
    asked, home = _parser(repository).parse_args(words), f"/repos/{repository}"
    api = os.environ.get("LOOPKEEPER_FORGE_API", api)
    if asked.command == "get":
        sys.stdout.buffer.write(_call(api, asked.path if asked.path.startswith("/") else f"{home}/{asked.path}"))
        return
    if file := asked.body_file:
        asked.body = sys.stdin.read() if file == "-" else Path(file).read_text(encoding="utf-8-sig")
    if asked.command == "comment":
        made = _call(api, f"{home}/issues/{asked.number}/comments", {"body": asked.body})
    else:
        head = subprocess.check_output(["git", "branch", "--show-current"], text=True).strip()
        base = asked.base or json.loads(_call(api, home))["default_branch"]
        made = _call(api, f"{home}/pulls", {"title": asked.title, "body": asked.body, "head": head, "base": base})
    print(json.loads(made)["html_url"])


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (OSError, ValueError, subprocess.CalledProcessError) as failure:
        sys.exit(f"error: {failure}")
