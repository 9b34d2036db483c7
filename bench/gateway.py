"""What the gateway adds to a model's first byte and to a clone, and its memory meanwhile.

Traffic takes a sandbox's whole way out: the first process's port, the session's socket and the gateway.
"""

import contextlib
import http.client
import json
import os
import random
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from bench.measure import Figure, peak_mb
from tests.support.gateway import Inside, forge_for, gateway_process
from tests.support.git_server import GitServer, git
from tests.support.loopback import LoopbackServer
from tests.support.session_host import SessionHost

REQUESTS, CLONES = 200, 7
REQUEST_KB = (100, 800)  # a conversation near its start, and one that fills a context of 200,000 tokens
SOURCE_FILES, SMALL_MB, LARGE_MB = 20_000, 20, 200
_EVENTS = (
    {"type": "message_start", "message": {"model": "large", "usage": {"input_tokens": 1000}}},
    {"type": "message_delta", "usage": {"output_tokens": 10}},
)
_FORWARD = """
import _socket, signal, sys
from loopkeeper_agent.sandbox.program.first import Forwarder, _listen
_listen(_socket.socket(fileno=int(sys.argv[1])), Forwarder(sys.argv[2]))
signal.pause()
"""


def run() -> list[Figure]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        SessionHost(Path(scratch)) as host,
        Inside(host, "bench") as inside,
        _sandboxes_port(inside),
        GitServer(Path(scratch, "remote")) as server,
    ):
        return [*_git(host, inside, server), *_first_byte(host, inside)]


@contextlib.contextmanager
def _sandboxes_port(inside: Inside) -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as port:
        inside.port, argv = port.getsockname()[1], [sys.executable, "-c", _FORWARD, str(port.fileno()), inside.socket]
        with subprocess.Popen(argv, pass_fds=[port.fileno()]) as forwarder:
            try:
                yield
            finally:
                forwarder.kill()


class _Model(BaseHTTPRequestHandler):
    """Answers at once, so that the difference is not lost in a model's own time."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
        for data in (*(f"data: {json.dumps(event)}\n\n".encode() for event in _EVENTS), b""):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def _first_byte(host: SessionHost, inside: Inside) -> Iterator[Figure]:
    with LoopbackServer(_Model) as model:
        (host.credentials / "ANTHROPIC_API_KEY").write_text("a-dummy-key")
        inside.apply(settings={"ANTHROPIC_BASE_URL": model.url})
        with (
            contextlib.closing(http.client.HTTPConnection(model.url.removeprefix("http://"))) as direct,
            contextlib.closing(http.client.HTTPConnection("127.0.0.1", inside.port)) as through,
        ):
            for size in REQUEST_KB:
                said = {"role": "user", "content": [{"type": "text", "text": 'print("a line of code")\n' * 37}]}
                body = json.dumps({"model": "large", "stream": True, "messages": [said] * size}).encode()
                turns = [(_ask(direct, body), _ask(through, body)) for _ in range(REQUESTS)]
                plain, ours = (statistics.median(times) * 1000 for times in zip(*turns, strict=True))
                note = f"medians of {REQUESTS}: {ours:.2f} ms and {plain:.2f} ms"
                yield Figure(f"added to a model's first byte, request of {size} kB", ours - plain, "ms", 3, note=note)


def _ask(connection: http.client.HTTPConnection, body: bytes) -> float:
    time.sleep(0.005)
    began = time.perf_counter()
    connection.request("POST", "/anthropic/v1/messages", body, {"Content-Type": "application/json"})
    answer = connection.getresponse()
    first, took = answer.read(1), time.perf_counter() - began
    assert (first + answer.read()).count(b"data: ") == len(_EVENTS), f"the answer is {answer.status}"
    return took


def _git(host: SessionHost, inside: Inside, server: GitServer) -> Iterator[Figure]:
    (host.credentials / "GH_TOKEN").write_text(server.token)
    inside.apply(forge=forge_for("octo/large", server.url, server.url, read_repositories=["octo/*"]))
    gateway = gateway_process(host).pid
    _fill(server, "octo/source", files=SOURCE_FILES)
    _fill(server, "octo/small", noise_mb=SMALL_MB)
    _fill(server, "octo/large", noise_mb=LARGE_MB)

    _clone(inside, server, "octo/small", direct=False)
    before = peak_mb(gateway)
    for repository, what in (("octo/source", f"{SOURCE_FILES:,} files"), ("octo/large", f"{LARGE_MB} MB")):
        turns = [[_clone(inside, server, repository, direct=way) for way in (True, False)] for _ in range(CLONES)]
        plain, ours = (statistics.median(times) for times in zip(*turns, strict=True))
        note = f"medians of {CLONES}: {ours:.2f} s and {plain:.2f} s"
        yield Figure(f"bare clone of {what}, against a direct one", ours / plain, "times", 1.2, note=note)

    git(server.path("octo/large"), "update-ref", "-d", "refs/heads/trunk")  # so that the push must send it all
    inside.run(f"git -C clone -c core.compression=0 push origin trunk:{inside.policy.forge.branches[0]}")
    yield Figure(f"the gateway's peak memory after a clone of {SMALL_MB} MB", before, "MB")
    yield Figure(f"  more after clones and a push of {LARGE_MB} MB", peak_mb(gateway) - before, "MB", 5)


def _fill(server: GitServer, repository: str, files: int = 0, noise_mb: int = 0) -> None:
    """Already packed, so that the server's work hides little of the gateway's."""
    server.create(repository)
    dice, bare = random.Random(1), server.path(repository)
    contents = [dice.randbytes(500).hex("\n", 20).encode() for _ in range(files)]
    contents += [dice.randbytes(10**6) for _ in range(noise_mb)]
    commit = b"commit refs/heads/trunk\ncommitter b <b@loopkeeper.invalid> 0 +0000\ndata 0\nfrom refs/heads/trunk^0\n"
    entries = (b"M 644 inline d%d/f%d\ndata %d\n%s\n" % (n % 500, n, len(it), it) for n, it in enumerate(contents))
    git(bare, "config", "core.compression", 0 if noise_mb else 1)
    git(bare, "config", "receive.unpackLimit", 1)
    git(bare, "config", "fastimport.unpackLimit", 1)
    subprocess.run(["git", "-C", bare, "fast-import", "--quiet"], input=commit + b"".join(entries), check=True)


def _clone(inside: Inside, server: GitServer, repository: str, *, direct: bool) -> float:
    """Bare, since a checkout takes the same time both ways."""
    env, url = inside.environment(), f"{server.url}/{repository}.git"
    login = []
    if direct:
        env |= {"GIT_CONFIG_GLOBAL": os.devnull, "no_proxy": "*"}
        login = ["-c", f"http.extraHeader=Authorization: {server.login}"]
    shutil.rmtree(clone := inside.workspace / "clone", ignore_errors=True)
    os.sync()
    began = time.perf_counter()
    subprocess.run(["git", *login, "clone", "--quiet", "--bare", url, clone], env=env, check=True)
    return time.perf_counter() - began
