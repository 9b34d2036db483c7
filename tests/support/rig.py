"""An embedded cluster, started as a user starts it, with a fake GitHub."""

import contextlib
import copy
import http.client
import json
import os
import shlex
import signal
import ssl
import subprocess
import sys
import threading
import uuid
from pathlib import Path
from urllib.parse import urlencode

import yaml

from loopkeeper_api import names, workitem
from loopkeeper_api.labels import API_VERSION
from loopkeeper_api.layout import tmux_socket
from loopkeeper_cli.local import downloads, parts, pki
from loopkeeper_cli.local.directory import NAMESPACE, NODE, LocalDir, write_private
from loopkeeper_cli.local.readiness import is_ready
from tests.support.fake_github import FakeGitHub
from tests.support.waiting import PATIENCE, until

SCRIPTS = Path(sys.executable).parent
SESSIONS, MESSAGES = "workitemsessions", "sessionmessages"
UNSET = ...  # in a config: leave out a key that the test defaults have
_KINDS = {
    SESSIONS: (API_VERSION, "WorkItemSession"),
    MESSAGES: (API_VERSION, "SessionMessage"),
    "leases": ("coordination.k8s.io/v1", "Lease"),
    "configmaps": ("v1", "ConfigMap"),
    "events": ("v1", "Event"),
    "nodes": ("v1", "Node"),
}


def clean_env(home):
    """A new user's environment: nothing of the developer's but the cache of downloads and the way to them."""
    home.mkdir(parents=True, exist_ok=True)
    kept = {name: os.environ[name] for name in ("SSL_CERT_FILE", "SSL_CERT_DIR") if name in os.environ}
    return kept | {
        "HOME": str(home),
        "PATH": f"{SCRIPTS}:/usr/local/bin:/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "LOOPKEEPER_CACHE_DIR": str(downloads.cache_dir()),
    }


def run(argv, env, input=None, check=True, timeout=240, cwd=None):
    argv = list(map(str, argv))
    done = subprocess.run(argv, env=env, input=input or "", capture_output=True, text=True, timeout=timeout, cwd=cwd)
    assert not check or done.returncode == 0, f"{shlex.join(argv)} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    return done


def exported(lines):
    """The variables that the output of `loopkeeper local env` sets."""
    return dict(shlex.split(line)[1].split("=", 1) for line in lines.splitlines())


def merged(base, over):
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    both = base | {key: merged(base.get(key), value) for key, value in over.items()}
    return {key: value for key, value in both.items() if value is not UNSET}


def _write_files(directory, contents):
    for name, value in contents.items():
        if value is None:
            (directory / name).unlink(missing_ok=True)
        else:
            write_private(directory / name, value.encode())


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status


class Api:
    """The Kubernetes API without the cost of starting kubectl. Each thread keeps one connection."""

    def __init__(self, local):
        self.address = local.choices().address("api")
        self.tls = ssl.create_default_context(cafile=local.pki / "server.crt")
        self.token = pki.token(local)
        self._thread = threading.local()

    def get(self, plural, name):
        """None if there is no such object."""
        try:
            return self.request("GET", self.path(plural, name))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list(self, plural, **query):
        return self.request("GET", f"{self.path(plural)}?{urlencode(query)}")["items"]

    def create(self, plural, body):
        version, kind = _KINDS[plural]
        return self.request("POST", self.path(plural), {"apiVersion": version, "kind": kind} | body)

    def patch(self, plural, name, body, subresource=None):
        """A merge patch, or a JSON patch if `body` is a list."""
        kind = "json" if isinstance(body, list) else "merge"
        return self.request("PATCH", self.path(plural, name, subresource), body, f"application/{kind}-patch+json")

    def delete(self, plural, name=None):
        """Without a name, all of them."""
        return self.request("DELETE", self.path(plural, name))

    def path(self, plural, *more):
        version = _KINDS[plural][0]
        scope = "" if plural == "nodes" else f"namespaces/{NAMESPACE}"
        return "/" + "/".join(filter(None, ["apis" if "/" in version else "api", version, scope, plural, *more]))

    def request(self, method, path, body=None, content_type="application/json"):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content_type}
        if not hasattr(self._thread, "server"):
            self._thread.server = http.client.HTTPSConnection(self.address, context=self.tls, timeout=120)
        server = self._thread.server
        for kept_alive in (server.sock is not None, False):
            try:
                server.request(method, path, None if body is None else json.dumps(body).encode(), headers)
                reply = server.getresponse()
                content = reply.read()
                break
            except (OSError, http.client.HTTPException):
                server.close()
                if not kept_alive:  # otherwise the API server has restarted since the last request
                    raise
        if reply.status >= 400:
            raise ApiError(reply.status, content.decode())
        return json.loads(content)


class Rig:
    """`directory` is scratch space. The cluster's own, the one for --dir, is `rig.dir` inside it."""

    def __init__(self, directory, config=None, env=None):
        self.scratch = Path(directory).resolve()
        self.local = LocalDir(self.scratch / "cluster")
        self.dir, self.data_dir = self.local.root, self.local.data
        self.config_file = self.scratch / "config.yaml"
        self.webhook_secret = "a webhook secret for tests"
        self.gitea_webhook_secret = "another one, for Gitea"
        self._given_config, self._given_env = config or {}, env or {}
        self._log_starts = {}

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.github = stack.enter_context(FakeGitHub())
            self.env = clean_env(self.scratch / "home") | self._given_env
            secrets = {"LOOPKEEPER_GITHUB_TOKEN": self.github.token, "LOOPKEEPER_WEBHOOK_SECRET": self.webhook_secret}
            self.up_env = secrets | {"LOOPKEEPER_GITEA_WEBHOOK_SECRET": self.gitea_webhook_secret} | self.env
            defaults = {
                "defaultHarness": "shell",
                "workspace": {"checkout": False},
                # One operator serves many tests, which together write more than GitHub would take.
                "github": {"apiUrl": self.github.url, "maxWritesPerMinute": 10**5, "maxWritesPerHour": 10**6},
            }
            self.defaults = merged(defaults, self._given_config)
            self.config_file.write_text(yaml.safe_dump(self.defaults))
            stack.callback(self.down, "--purge")
            self.up()
            self.env |= exported(run(["loopkeeper", "local", "env", "--dir", self.dir], self.env).stdout)
            self.webhook_url = self.env["LOOPKEEPER_WEBHOOK_URL"]
            self.run_dir = Path(self.env["TMUX_TMPDIR"])
            self.api = Api(self.local)
            self._credentials = {path.name: path.read_text() for path in self.local.credentials.iterdir()}
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def up(self):
        return run(["loopkeeper", "local", "up", "--dir", self.dir, "--config", self.config_file], self.up_env)

    def down(self, *options):
        return run(["loopkeeper", "local", "down", "--dir", self.dir, *options], self.env)

    # As a user

    def kubectl(self, *args, input=None, check=True):
        return run(["kubectl", *args], self.env, input, check)

    def loop(self, *args, input=None, check=True):
        return self.kubectl("loop", *args, input=input, check=check)

    def tmux(self, *args, check=True):
        return run(["tmux", "-u", "-N", "-S", tmux_socket(self.run_dir), *args], self.env, check=check)

    def configure(self, config):
        """The test defaults with `config` over them. What an earlier call set is gone."""
        document = yaml.safe_dump(merged(self.defaults, copy.deepcopy(config))).encode()
        if self.config_file.read_bytes() == document:
            return
        starts = {part: self.local.log(part).stat().st_size for part in (*parts.API_CLIENTS, "terminal")}
        write_private(self.config_file, document)
        for part, start in starts.items():
            verdicts = ("config.loaded", "config.refused")
            verdict = until(
                lambda part=part, start=start, verdicts=verdicts: [
                    line for line in self._log_from(part, start) if line.get("event") in verdicts
                ],
                f"{part} to read the config",
            )[-1]
            assert verdict["event"] == "config.loaded", verdict

    def set_credentials(self, **variables):
        """For harnesses that start from now on. None removes one."""
        _write_files(self.local.credentials, variables)

    def set_secrets(self, **variables):
        """loopkeeper's own, without the LOOPKEEPER_, as a changed Secret would. A reset does not undo it."""
        _write_files(self.local.secrets, {f"LOOPKEEPER_{name}": value for name, value in variables.items()})

    # Resources

    def apply(self, ref, name=None, **spec):
        name = name or names.resource_name(workitem.parse(ref))
        try:
            self.api.create(SESSIONS, {"metadata": {"name": name}, "spec": {"workItem": ref, **spec}})
        except ApiError as error:
            if error.status != 409:
                raise
            self.patch(name, workItem=ref, **spec)
        return name

    def patch(self, name, **spec):
        return self.api.patch(SESSIONS, name, {"spec": spec})

    def session(self, name):
        return self.api.get(SESSIONS, name)

    def wait_phase(self, name, phase, timeout=PATIENCE):
        def reached():
            session = self.session(name)
            return session if session and session["status"].get("phase") == phase else None

        return until(reached, lambda: f"{name} to be {phase}: {json.dumps(self.session(name), indent=1)}", timeout)

    def send(self, session, text, name=None):
        name = name or f"message-{uuid.uuid4().hex[:12]}"
        self.api.create(MESSAGES, {"metadata": {"name": name}, "spec": {"session": session, "text": text}})
        return name

    def message(self, name):
        return self.api.get(MESSAGES, name)

    # The node

    def session_dir(self, ref):
        return self.data_dir / "sessions" / names.directory_name(workitem.parse(ref))

    def tmux_sessions(self):
        listed = self.tmux("list-sessions", "-F", "#{session_name}", check=False).stdout.splitlines()
        return [name for name in listed if not name.startswith("_")]

    def screen(self, tmux_name):
        """With the scrollback. Empty if there is no such session."""
        return self.tmux("capture-pane", "-p", "-J", "-S", "-", "-t", f"={tmux_name}:", check=False).stdout

    def pane_pid(self, tmux_name):
        """None if there is no such session."""
        pids = self.tmux("list-panes", "-t", f"={tmux_name}:", "-F", "#{pane_pid}", check=False).stdout.split()
        return int(pids[0]) if pids else None

    # The parts

    def pid(self, part):
        return until(lambda: parts.pid(self.local, part), f"{part} to run")

    def kill(self, part):
        """SIGKILL. Returns when it is dead; the supervisor then starts it again."""
        pid = self.pid(part)
        os.kill(pid, signal.SIGKILL)
        until(lambda: parts.pid(self.local, part) != pid, f"{part} to die")

    @contextlib.contextmanager
    def frozen(self, part):
        os.kill(pid := self.pid(part), signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def wait_ready(self):
        for part in parts.SUPERVISED:
            until(lambda part=part: is_ready(self.local, part), f"{part} to be ready")

    def metrics_url(self, part):
        return f"http://{self.local.choices().address(f'{part}-metrics')}/metrics"

    def log(self, part):
        """What it logged during this test. A line that is not JSON comes as {"text": line}."""
        return self._log_from(part, self._log_starts.get(part, 0))

    def _log_from(self, part, start):
        with self.local.log(part).open("rb") as file:
            file.seek(start)
            lines = file.read().decode(errors="replace").split("\n")[:-1]
        return [json.loads(line) if line.startswith('{"') else {"text": line} for line in lines]

    def reset(self):
        """Undo what a test did."""
        pids = [parts.pid(self.local, part) for part in (*parts.SUPERVISED, parts.SUPERVISOR)]
        for pid in filter(None, pids):
            with contextlib.suppress(ProcessLookupError):  # one that was told to end holds its lock to the last
                os.kill(pid, signal.SIGCONT)
        if not all(pids):
            self.config_file.write_text(yaml.safe_dump(self.defaults))
            self.up()
        self.wait_ready()
        self.api.delete(SESSIONS)  # first, or one that waits would start under the default config
        self.api.delete(MESSAGES)
        self.configure({})
        self.api.delete(SESSIONS)  # the poller may have made one under the test's config meanwhile
        self.api.delete(MESSAGES)
        self._reset_nodes()
        self._reset_tmux()
        self.api.delete("events")
        self.github.reset()
        self.set_credentials(**dict.fromkeys(os.listdir(self.local.credentials)) | self._credentials)
        self._log_starts = {part: self.local.log(part).stat().st_size for part in parts.SUPERVISED}

    def _reset_nodes(self):
        for plural, own in (("nodes", NODE), ("leases", f"loopkeeper-{NODE}")):
            for other in self.api.list(plural, fieldSelector=f"metadata.name!={own}"):
                with contextlib.suppress(ApiError):
                    self.api.delete(plural, other["metadata"]["name"])
        if self.api.get("nodes", NODE):
            self.api.patch("nodes", NODE, {"spec": {"unschedulable": None, "taints": None}})
        else:
            self.api.create("nodes", {"metadata": {"name": NODE}})

    def _reset_tmux(self):
        def tagged():
            return self.tmux("list-sessions", "-F", "#{@loopkeeper_item}", check=False).stdout.strip()

        # An agent that missed the deletion would keep its sessions for the grace period.
        try:
            until(lambda: not tagged(), "the agent to clear its sessions", timeout=10)
        except AssertionError:
            self.configure({"clearOrphansAfter": "100ms"})
            until(lambda: not tagged(), lambda: f"the agent to clear {tagged()}")
            self.configure({})
        for name in self.tmux_sessions():
            self.tmux("kill-session", "-t", f"={name}", check=False)
