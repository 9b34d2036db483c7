"""Real git over HTTP on loopback: `git http-backend` behind a token check, and Git LFS."""

import base64
import hashlib
import json
import os
import subprocess
import tempfile
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from tests.support.loopback import LoopbackServer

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


def shell(directory, script):
    """Shell commands, with a git that knows nothing of this machine's config."""
    done = subprocess.run(["sh", "-ec", script], cwd=directory, env=_ENV, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        owner = self.server.owner
        body = self.read_body()
        owner.logins.append(self.headers.get("Authorization"))
        if self.headers.get("Authorization") != owner.login:
            return self.reply(401, {"WWW-Authenticate": 'Basic realm="git"'}, b"")
        owner.on_request()
        path, _, query = self.path.partition("?")
        if "/info/lfs/" in path:
            return self.large_files(path, body)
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

    do_GET = do_POST = do_PUT = answer

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def large_files(self, path, body):
        owner, (base, _, last) = self.server.owner, path.rpartition("/")
        if self.command == "PUT":
            owner.large_files[last] = bytes(body)
            return self.reply(200, {}, b"")
        if last in owner.large_files:
            return self.reply(200, {}, owner.large_files[last])
        if last != "batch":
            return self.reply(404, {}, b"")
        asked, login = json.loads(body), {"Authorization": self.headers["Authorization"]}  # as Gitea hands it back
        objects = [
            each | {"actions": {asked["operation"]: {"href": f"{owner.url}{base}/{each['oid']}", "header": login}}}
            for each in asked["objects"]
        ]
        return self.reply(
            200, {"Content-Type": "application/vnd.git-lfs+json"}, json.dumps({"objects": objects}).encode()
        )

    def reply(self, status, headers, content):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class GitServer(LoopbackServer):
    """`with GitServer(tmp_path) as server:`. Give harnesses `server.token` as GH_TOKEN, and use `server.config`."""

    token = "a-git-token-for-tests"

    def __init__(self, root, address="127.0.0.1"):
        self.root, self.bytes_served = Path(root), 0
        self.on_request = lambda: None
        self.logins = []  # the Authorization header of each request
        self.large_files = {}
        super().__init__(_Handler, address)
        self.config = {"workspace": {"checkout": True, "cloneUrl": self.url + "/{owner}/{repo}.git"}}

    @property
    def login(self):
        return "Basic " + base64.b64encode(f"x-access-token:{self.token}".encode()).decode()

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

    def change(self, repo, files=None, script="", branch="trunk"):
        """One commit on `branch`, which starts at trunk if it is new: write `files`, then run `script`."""
        with tempfile.TemporaryDirectory() as clone:
            git(clone, "clone", self.path(repo), ".")
            shell(clone, f"git switch {branch} || git switch -c {branch}")
            for name, content in (files or {}).items():
                Path(clone, name).parent.mkdir(parents=True, exist_ok=True)
                Path(clone, name).write_bytes(content if isinstance(content, bytes) else content.encode())
            shell(clone, f"git add --all\n{script}\ngit commit -m Change\ngit push origin HEAD")
            return git(clone, "rev-parse", "HEAD")

    def add_submodule(self, repo, path, url, commit):
        entry = f"git config -f .gitmodules submodule.{path}"
        link = f"git update-index --add --cacheinfo 160000,{commit},{path}"
        self.change(repo, script=f"{entry}.path {path}; {entry}.url {url}; git add .gitmodules; {link}")

    def add_large_file(self, repo, path, content):
        self.large_files[oid := hashlib.sha256(content).hexdigest()] = content
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"
        self.change(repo, {path: pointer, ".gitattributes": f"{path} filter=lfs diff=lfs merge=lfs -text\n"})

    def pull_request(self, repo, number, text, branch=None):
        """Without a branch, it comes from a fork."""
        commit = self.commit(repo, f"refs/pull/{number}/head", text)
        if branch:
            git(self.path(repo), "update-ref", f"refs/heads/{branch}", commit)
        return commit
