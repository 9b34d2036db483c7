"""Real git over HTTP on loopback: `git http-backend` behind a token check."""

import base64
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{who}_NAME": "test" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "test@loopkeeper.invalid" for who in ("AUTHOR", "COMMITTER")},
}


def git(directory, *args, input=None):
    argv = ["git", "-c", "safe.directory=*", "-C", str(directory), *map(str, args)]
    return subprocess.run(argv, env=_ENV, input=input, check=True, capture_output=True, text=True).stdout.strip()


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        owner = self.server.owner
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        expected = "Basic " + base64.b64encode(f"x-access-token:{owner.token}".encode()).decode()
        if self.headers.get("Authorization") != expected:
            return self.reply(401, {"WWW-Authenticate": 'Basic realm="git"'}, b"")
        owner.on_request()
        path, _, query = self.path.partition("?")
        request = {
            "GIT_PROJECT_ROOT": str(owner.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "agent",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        output = subprocess.run(["git", "http-backend"], env=_ENV | request, input=body, capture_output=True).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        owner.bytes_served += len(content)
        return self.reply(int(headers.pop("Status", "200")[:3]), headers, content)

    do_GET = do_POST = answer

    def reply(self, status, headers, content):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class GitServer:
    """`with GitServer(tmp_path) as server:`. Give harnesses `server.token` as GH_TOKEN, and use `server.config`."""

    token = "a-git-token-for-tests"

    def __init__(self, root, address="127.0.0.1"):
        self.root, self.bytes_served = Path(root), 0
        self.on_request = lambda: None
        self._server = ThreadingHTTPServer((address, 0), _Handler)
        self._server.owner = self
        self.url = f"http://{address}:{self._server.server_port}"
        self.config = {"workspace": {"checkout": True, "cloneUrl": self.url + "/{owner}/{repo}.git"}}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def path(self, repo):
        return self.root / f"{repo}.git"

    def create(self, repo, text="hello\n"):
        """OWNER/REPO, whose default branch `trunk` has a README."""
        self.path(repo).mkdir(parents=True)
        git(self.path(repo), "init", "--bare", "--initial-branch=trunk")
        return self.commit(repo, "refs/heads/trunk", text, parent=None)

    def commit(self, repo, ref, text, parent="trunk"):
        """Point `ref` at a new commit whose README holds `text`."""
        bare = self.path(repo)
        blob = git(bare, "hash-object", "-w", "--stdin", input=text)
        tree = git(bare, "mktree", input=f"100644 blob {blob}\tREADME\n")
        commit = git(bare, "commit-tree", tree, "-m", "Change the README", *(["-p", parent] if parent else []))
        git(bare, "update-ref", ref, commit)
        return commit

    def pull_request(self, repo, number, text, branch=None):
        """Without a branch, it comes from a fork."""
        commit = self.commit(repo, f"refs/pull/{number}/head", text)
        if branch:
            git(self.path(repo), "update-ref", f"refs/heads/{branch}", commit)
        return commit
