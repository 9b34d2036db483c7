"""A comment on a real Gitea, until the model is asked about it."""

import statistics
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler

from bench.measure import SETTLE, Figure, cluster, median_ms
from tests.support.fake_model import FakeModel
from tests.support.gitea import Gitea
from tests.support.gitea_repo import GiteaRepo
from tests.support.harness_setup import Coder
from tests.support.loopback import LoopbackServer
from tests.support.waiting import until

ROUNDS = 20


class _Stopwatch(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        at = time.monotonic()
        self.server.owner.deliveries.append((at, self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def run() -> Iterator[Figure]:
    with cluster() as rig, FakeModel() as model, Gitea(rig.scratch / "gitea") as gitea:
        repository, unwatched = GiteaRepo(gitea, "octo/watched"), GiteaRepo(gitea, "octo/unwatched")
        repository.connect(rig)
        coder = Coder(rig, model, "claude", repository.ref(repository.open_issue()))
        coder.configure(repository.config() | {"defaultHarness": "claude"})
        repository.wait_listed(rig)
        repository.label(1)
        coder.wait_heard("It shows an error.")
        with LoopbackServer(_Stopwatch) as stopwatch:
            stopwatch.deliveries = []
            unwatched.add_webhook(stopwatch.url, "any")
            unwatched.open_issue()
            sent, heard = [], []
            for text in (f"round {n}." for n in range(ROUNDS)):
                coder.settle()
                time.sleep(SETTLE + 2)  # for the reply and the reactions of the round before
                started = time.monotonic()
                unwatched.comment(1, text)
                sent.append(_first(lambda: stopwatch.deliveries, text) - started)
                time.sleep(SETTLE)
                started = time.monotonic()
                repository.comment(1, text)
                heard.append(_first(lambda: [(each.at, each.heard) for each in model.requests], text) - started)
    yield median_ms("comment posted, until Gitea has sent its webhook", sent)
    yield median_ms("comment posted, until Claude Code's model request", heard)
    yield Figure("the second against the first", statistics.median(heard) / statistics.median(sent), "")


def _first(timed_texts, text: str) -> float:
    return until(lambda: [at for at, said in timed_texts() if text in said], text)[0]
