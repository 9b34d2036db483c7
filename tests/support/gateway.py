"""The real gateway under a real session host, and programs that are set up for it as a sandbox's are."""

import contextlib
import http.client
import json
import os
import socket
import socketserver
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import psutil

from loopkeeper_agent.gateway import variables
from loopkeeper_agent.gateway.access import access
from loopkeeper_agent.gateway.client import GatewayClient
from loopkeeper_agent.gateway.policy import Forge, Policy
from loopkeeper_cli.local import downloads
from tests.support.programs import GH, conda_bin, node_bin
from tests.support.rig import clean_env

BRANCH = "loop/issue-15"
_PERSON = "[user]\nname = agent\nemail = agent@loopkeeper.invalid\n"


def forge_for(repository, git_url, api_url, **more):
    """For issue 15 of a repository. The host is a name only: all that is sent goes to the two addresses."""
    given = {"host": "forge.invalid", "items": [15], "branches": [BRANCH]} | more
    return Forge(repository=repository, api_url=api_url, clone_url=git_url + "/{owner}/{repo}.git", **given)


def gateway_process(host):
    return next(each for each in psutil.Process(host.process.pid).children() if "gateway" in each.cmdline()[-1])


@dataclass
class Reply:
    status: int
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class _Forward(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.socket(socket.AF_UNIX) as gateway:
            gateway.connect(self.server.gateway)
            (back := threading.Thread(target=self.copy, args=(gateway, self.request), daemon=True)).start()
            self.copy(self.request, gateway)
            back.join()

    def copy(self, source, sink):
        with contextlib.suppress(OSError):
            while piece := source.recv(2**18):
                sink.sendall(piece)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


class _Forwarder(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 128

    def get_request(self):
        connection, address = super().get_request()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection, address


class Inside:
    """`with Inside(host, "name", forge=...) as inside:`. One session's side of the gateway, with no walls around it."""

    def __init__(self, host, name, **policy):
        self._host, self._given, self.place = host, policy, host.place(name)
        self.client, self.workspace = GatewayClient(self.place), self.place.dir.workspace

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.socket = str(Path(stack.enter_context(tempfile.TemporaryDirectory()), "gateway"))
            forwarder = stack.enter_context(_Forwarder(("127.0.0.1", 0), _Forward))
            forwarder.gateway, self.port = self.socket, forwarder.server_address[1]
            threading.Thread(target=forwarder.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(forwarder.shutdown)
            self.policy = Policy(socket=self.socket, running=True)
            self.apply(**self._given)
            stack.callback(lambda: self._host.wait(self.client.close()))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def apply(self, **changes):
        self.policy = self.policy.model_copy(update=changes)
        self._host.wait(self.client.apply(self.policy))

    @property
    def counts(self):
        return self._host.wait(self.client.counts())

    def environment(self):
        home = self.place.dir.home
        given = access(self.policy, os.listdir(self._host.credentials), self.port, self.socket)
        (home / ".gitconfig").write_text(given.gitconfig + _PERSON)
        (home / ".config/gh").mkdir(parents=True, exist_ok=True)
        (home / ".config/gh/config.yml").write_text(given.gh_config)
        env = clean_env(home) | given.env | {"GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
        programs = [conda_bin(GH), conda_bin(*downloads.GIT_LFS), node_bin(), env["PATH"]]
        # The tests' servers are on loopback, which in a sandbox is the sandbox's own.
        return env | {"PATH": os.pathsep.join(map(str, programs)), "NO_PROXY": "", "no_proxy": ""}

    def run(self, script, env=None, ok=True):
        """What the shell commands print, once they have succeeded or, without `ok`, failed."""
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=self.workspace,
            env=self.environment() | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=240,
        )
        assert (done.returncode == 0) == ok, f"{script} gave {done.returncode}:\n{done.stdout}"
        return done.stdout

    def connect(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.auto_open, connection.sock = False, socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(60)
        connection.sock.connect(self.socket)
        return connection

    def request(self, method, target, body=None, headers=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, target, data, {"x-api-key": variables.PLACEHOLDER} | (headers or {}))
            answer = connection.getresponse()
            return Reply(answer.status, answer.read().decode(errors="replace"))
