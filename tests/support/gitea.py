"""A real Gitea on loopback, with the accounts of a small team."""

import contextlib
import json
import socket
import subprocess
import urllib.error
import urllib.request
from base64 import b64encode
from pathlib import Path

from tests.support.github_events import USER
from tests.support.programs import GITEA, conda_bin
from tests.support.waiting import until

ORG, ADMIN, OPERATOR, AGENT, STRANGER = "octo", "keeper", "loopkeeper", "agent", "mallory"
PASSWORD = "only-on-loopback"
# As docs/gitea.md has them.
SCOPES = {
    OPERATOR: ["write:issue", "write:repository", "read:organization", "read:user"],
    AGENT: ["write:issue", "write:repository", "read:user"],
}

_SETTINGS = """\
RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = {address}
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = {url}/
USE_SUB_URL_PATH = {under_path}
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
LOG_SQL = false
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[service]
DISABLE_REGISTRATION = true
[webhook]
ALLOWED_HOST_LIST = loopback
[queue]
TYPE = channel
[oauth2]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
logger.access.MODE = file
logger.router.MODE =
ACCESS_LOG_TEMPLATE = {{{{.ResponseWriter.Status}}}} {{{{.Ctx.Req.URL.RequestURI}}}}
"""


class GiteaError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status


class Gitea:
    """`path` is the sub-path that it is served under, like /git."""

    def __init__(self, directory, path="", address="127.0.0.1"):
        self.dir, self.port, self.tokens = Path(directory), free_port(), {}
        self.host = f"{address}:{self.port}"
        self.url = f"http://{self.host}{path}"
        self._settings = _SETTINGS.format(address=address, port=self.port, url=self.url, under_path=bool(path))
        self._env = {"HOME": str(self.dir), "GITEA_WORK_DIR": str(self.dir), "PATH": "/usr/bin:/bin", "USER": ADMIN}
        self._program = [conda_bin(GITEA) / "gitea", "--config", self.dir / "app.ini"]
        self._process = None

    def __enter__(self):
        self.dir.mkdir(parents=True, exist_ok=True)
        (self.dir / "app.ini").write_text(self._settings)
        with contextlib.ExitStack() as stack:
            stack.callback(self.stop)
            self.start()
            self._add_team()
            stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with (self.dir / "gitea.log").open("ab") as log:
            self._process = subprocess.Popen([*self._program, "web"], env=self._env, stdout=log, stderr=log)

        def answers():
            assert self._process.poll() is None, self.log
            with contextlib.suppress(OSError):
                return self.call(None, "GET", "/version")

        until(answers, "Gitea to answer")

    def stop(self):
        """At once, as in a power cut."""
        if self._process:
            self._process.kill()
            self._process.wait()

    @property
    def log(self):
        return (self.dir / "gitea.log").read_text(errors="replace")

    def statuses(self, words):
        """Those with which it has answered requests that have these words in their address."""
        lines = (self.dir / "log/access.log").read_text().splitlines()
        return {int(line.split()[0]) for line in lines if words in line}

    def call(self, login, method, path, body=None):
        """With the account's token, or its password if it has none. Gives the answer's JSON."""
        headers = {"Content-Type": "application/json"}
        if login:
            secret = self.tokens.get(login, PASSWORD)
            headers["Authorization"] = f"Basic {b64encode(f'{login}:{secret}'.encode()).decode()}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/api/v1{path}", data, headers, method=method)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as answer:
                return json.loads(answer.read() or "null")
        except urllib.error.HTTPError as error:
            raise GiteaError(error.code, error.read().decode()) from None

    def add_user(self, login):
        body = {"username": login, "email": f"{login}@example.com", "password": PASSWORD, "must_change_password": False}
        self.call(ADMIN, "POST", "/admin/users", body)
        self.tokens[login] = self.new_token(login, SCOPES.get(login, ["all"]))

    def new_token(self, login, scopes):
        token, body = self.tokens.pop(login, None), {"name": f"token-{free_port()}", "scopes": scopes}
        made = self.call(login, "POST", f"/users/{login}/tokens", body)["sha1"]
        self.tokens |= {login: token} if token else {}
        return made

    def add_team(self, name, permission, *logins):
        units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), permission)
        body = {"name": name, "permission": permission, "units_map": units, "includes_all_repositories": True}
        team = self.call(ADMIN, "POST", f"/orgs/{ORG}/teams", body)["id"]
        for login in logins:
            self.call(ADMIN, "PUT", f"/teams/{team}/members/{login}")
        return team

    def _add_team(self):
        create = ["admin", "user", "create", "--admin", "--must-change-password=false", "--username", ADMIN]
        more = ["--password", PASSWORD, "--email", f"{ADMIN}@example.com"]
        subprocess.run([*self._program, *create, *more], env=self._env, check=True, capture_output=True)
        self.tokens[ADMIN] = self.new_token(ADMIN, ["all"])
        for login in (USER, OPERATOR, AGENT, STRANGER):
            self.add_user(login)
        self.call(ADMIN, "POST", "/orgs", {"username": ORG})
        self.add_team("developers", "write", USER, OPERATOR, AGENT)
        self.add_team("visitors", "read", STRANGER)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
