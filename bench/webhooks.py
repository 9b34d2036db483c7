"""The receiver under a steady stream of comments, and what an idle poll costs."""

import asyncio
import statistics
import time
from collections import Counter
from urllib.parse import urlsplit

from bench.measure import Figure, cluster, cpu_seconds
from tests.support.github_events import commented
from tests.support.github_flow import Flow
from tests.support.rig import MESSAGES, Rig
from tests.support.waiting import until

REPO = "octo/busy"
SESSIONS = 20
RATE, SECONDS = 275, 10  # a tenth over the goal: a receiver cannot store more than it is offered
POLLS = 20


def run() -> list[Figure]:
    with cluster() as rig:
        flow = Flow(rig, REPO)
        flow.configure(maxMessagesPerHour=10**6)
        for number in range(1, SESSIONS + 1):
            flow.send(rig.github.label(REPO, number))
            flow.echo(number).wait_reason("Posted", "Announced")
        return [*_stream(flow), *_idle_polls(flow)]


def _stream(flow: Flow) -> list[Figure]:
    rig, count = flow.rig, RATE * SECONDS
    requests = [commented(REPO, n % SESSIONS + 1, f"comment {n}").request(rig.webhook_secret) for n in range(count)]
    cpu, start = cpu_seconds(rig.pid("receiver")), time.monotonic()
    waits = asyncio.run(_offer(rig, requests, start))
    elapsed, cpu = time.monotonic() - start, cpu_seconds(rig.pid("receiver")) - cpu
    stored = Counter(message["spec"]["session"] for message in rig.api.list(MESSAGES))
    harnesses = [flow.echo(number) for number in range(1, SESSIONS + 1)]
    for harness in harnesses:
        expected = stored[harness.name] + 1  # and the first message
        until(lambda h=harness, n=expected: len(h.messages) >= n, "the messages to arrive", timeout=180)
    last = max(harness.notes[-1]["at"] for harness in harnesses)
    note = f"{count} comments at {RATE} a second to {SESSIONS} live sessions"
    return [
        Figure("webhooks stored", stored.total() / elapsed, "/s", at_least=250, note=note),
        Figure("webhooks not stored", count - stored.total(), "", at_most=0),
        Figure("webhook answered, median", statistics.median(waits) * 1000, "ms"),
        Figure("webhook answered, 99th percentile", statistics.quantiles(waits, n=100)[98] * 1000, "ms", at_most=1000),
        Figure("receiver CPU for one webhook", cpu / count * 1000, "ms"),
        Figure("first webhook to last comment submitted", last - start, "s"),
    ]


async def _offer(rig: Rig, requests: list[tuple[bytes, dict[str, str]]], start: float) -> list[float]:
    """Each is timed from when it was due, however slowly the earlier ones are answered."""
    url = urlsplit(rig.webhook_url)

    # An HTTP client would take half as much CPU as the receiver, on the same cores.
    async def deliver(due: float, body: bytes, headers: dict[str, str]) -> float:
        await asyncio.sleep(due - time.monotonic())
        fields = headers | {"Host": url.netloc, "Content-Length": str(len(body)), "Connection": "close"}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        async with connections:
            reader, writer = await asyncio.open_connection(url.hostname, url.port)
            writer.write(f"POST {url.path} HTTP/1.1\r\n{head}\r\n".encode() + body)
            await reader.read()
            writer.close()
        return time.monotonic() - due

    connections = asyncio.Semaphore(500)
    return await asyncio.gather(*(deliver(start + n / RATE, *request) for n, request in enumerate(requests)))


def _idle_polls(flow: Flow) -> list[Figure]:
    github = flow.github
    github.open_pull(REPO, 100, body="Closes #1")
    flow.configure(pollInterval="200ms")
    until(lambda: "#100" in github.comments(REPO, 1)[0]["body"], "the announcement to name the pull request")
    flow.wait_polls(4)  # its issue has changed with that, and issues are read ten at a time
    remaining, requests = github.rate_remaining, len(github.requests)
    flow.wait_polls(POLLS)
    note = f"{POLLS} polls of a repository with {SESSIONS} sessions and one pull request"
    return [
        Figure("rate limit spent by idle polls", remaining - github.rate_remaining, "", at_most=0, note=note),
        Figure("requests in one idle poll", round((len(github.requests) - requests) / POLLS), ""),
    ]
