"""The receiver: verifies a webhook, stores what it asks for, and only then answers."""

import asyncio
import hashlib
import hmac
import re
from collections.abc import Callable
from urllib.parse import parse_qs

import structlog
from aiohttp import web
from cachetools.func import ttl_cache
from prometheus_client import Counter, Histogram
from pydantic import ValidationError

from loopkeeper_api.runtime.clock import Clock
from loopkeeper_api.runtime.health import serve_health
from loopkeeper_api.runtime.kube import Kube, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.program import run_program
from loopkeeper_api.runtime.settings import address, on_both_families, required, secret
from loopkeeper_operator.forges.github.objects import explain
from loopkeeper_operator.forges.github.payloads import NotRouted, read_events
from loopkeeper_operator.intake.dispatch import Dispatcher, Verdict
from loopkeeper_operator.intake.facts import FactFinder
from loopkeeper_operator.intake.index import Sessions

log = structlog.get_logger()

MAX_BODY = 25 * 2**20
_DEADLINE = 8  # GitHub hangs up after 10 s, and then shows no reason
_PATIENCE = 0.5
_NO_SECRET = "the receiver has no webhook secret; set LOOPKEEPER_WEBHOOK_SECRET to the one that GitHub has"
_TOO_LARGE = "the body is over 25 MB, which is more than GitHub ever sends"
_FORM = "application/x-www-form-urlencoded"

WEBHOOKS = Counter("loopkeeper_webhooks", "Webhooks answered.", ["outcome"])
SECONDS = Histogram("loopkeeper_webhook_seconds", "The time from a webhook's headers to its answer.")


class _Rejected(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Receiver:
    def __init__(self, config: LiveConfig, dispatcher: Dispatcher, ready: Callable[[], bool], clock: Clock) -> None:
        self._config, self._dispatcher, self._ready, self._clock = config, dispatcher, ready, clock

    async def handle(self, request: web.Request) -> web.Response:
        """The reply is for whoever reads GitHub's delivery log."""
        started, kind = self._clock.monotonic(), _header(request, "X-GitHub-Event")
        try:
            async with asyncio.timeout(_DEADLINE):
                status, (outcome, detail) = 200, await self._receive(kind, await _verified_document(request))
        except _Rejected as error:
            status, outcome, detail = error.status, "failed" if error.status >= 500 else "refused", str(error)
        except (KubeError, TimeoutError) as error:
            cause = str(error) or f"not done within {_DEADLINE} s"
            status, outcome, detail = 503, "failed", f"{cause}; redeliver it, or leave it to the poller"
        WEBHOOKS.labels(outcome).inc()
        SECONDS.observe(self._clock.monotonic() - started)
        write = log.info if status == 200 else log.warning
        write(f"webhook.{outcome}", kind=kind, delivery=_header(request, "X-GitHub-Delivery"), message=detail)
        return web.Response(status=status, text=f"{outcome}: {detail}\n")

    async def _receive(self, kind: str, document: bytes) -> tuple[str, str]:
        if not kind:
            raise _Rejected(400, "there is no X-GitHub-Event header")
        while not self._ready():
            await asyncio.sleep(0.02)
        try:
            events = read_events(kind, document, self._config.current.github.host, self._clock.now())
        except NotRouted as reason:
            return Verdict.IGNORED, str(reason)
        except ValueError as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise _Rejected(400, f"not the payload of a GitHub {kind} event: {cause}") from None
        patience = _PATIENCE / len(events)
        results = [await self._dispatcher.dispatch(event, patience=patience) for event in events]
        verdict = min((result.verdict for result in results), key=list(Verdict).index)
        return verdict, "; ".join(dict.fromkeys(result.detail for result in results))


async def _verified_document(request: web.Request) -> bytes:
    """Everything that the headers can settle comes before the body is read."""
    if not (key := _secret()):
        raise _Rejected(503, _NO_SECRET)
    if (request.content_length or 0) > MAX_BODY:
        raise _Rejected(413, _TOO_LARGE)
    if not (signed := re.fullmatch(r"sha256=([0-9a-fA-F]{64})", request.headers.get("X-Hub-Signature-256", ""))):
        raise _Rejected(401, "there is no SHA-256 signature in X-Hub-Signature-256; give the webhook a secret")
    try:
        body = await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise _Rejected(413, _TOO_LARGE) from None
    except (ConnectionError, web.RequestPayloadError):
        raise _Rejected(400, "the body was cut off") from None
    if not hmac.compare_digest(hmac.digest(key.encode(), body, hashlib.sha256), bytes.fromhex(signed[1])):
        raise _Rejected(401, "the signature is wrong; the webhook's secret must be the receiver's")
    if request.content_type == "application/json":
        return body
    if request.content_type != _FORM:
        raise _Rejected(415, f"the content type must be application/json or {_FORM}")
    if not (payloads := parse_qs(body.decode(errors="replace")).get("payload")):
        raise _Rejected(400, "the form has no field `payload`")
    return payloads[0].encode()


@ttl_cache(ttl=1)
def _secret() -> str | None:
    """Reading its file each time would be a tenth of the work of a webhook."""
    return secret("WEBHOOK_SECRET")


def _header(request: web.Request, name: str) -> str:
    """The signature does not cover headers, and these go into the log."""
    return re.sub(r"[^\w.-]", "", request.headers.get(name, "")[:64], flags=re.ASCII)


async def _alive(_: web.Request) -> web.Response:
    """A cloud's load balancer, such as GKE's, sends nothing to a port that does not answer this."""
    return web.Response(text="loopkeeper takes webhooks at POST /webhook\n")


async def _serve() -> None:
    required("LISTEN_ADDRESS")
    host, port = address("LISTEN_ADDRESS") or ("", 0)
    if not secret("WEBHOOK_SECRET"):
        log.warning("webhook.no_secret", message=_NO_SECRET)
    async with Kube.connect(connections=50) as kube, asyncio.TaskGroup() as tasks:
        config, sessions, clock = LiveConfig(kube), Sessions(kube), Clock()
        finder = FactFinder(kube, sessions, clock)

        def ready() -> bool:
            return config.loaded.is_set() and finder.ready

        receiver = Receiver(config, Dispatcher(kube, config, finder, clock), ready, clock)
        app = web.Application(client_max_size=MAX_BODY + 1)
        app.router.add_get("/", _alive)
        app.router.add_post("/webhook", receiver.handle)
        app.router.add_post("/webhook/", receiver.handle)
        runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=_DEADLINE)
        await runner.setup()
        try:
            await web.TCPSite(runner, on_both_families(host), port, backlog=1024).start()
            tasks.create_task(config.follow())
            tasks.create_task(sessions.follow())
            tasks.create_task(finder.follow())
            await serve_health(ready)
        finally:
            await runner.cleanup()  # answers what it has accepted


def main() -> None:
    run_program(_serve)
