"""The receiver: verifies a webhook, stores what it asks for, and only then answers."""

import asyncio
import hashlib
import hmac
import re
from functools import partial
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
from loopkeeper_api.workitem import FORGE_NAMES, GITEA, GITHUB
from loopkeeper_operator.forges.gitea.hints import HINTS, Hint
from loopkeeper_operator.forges.gitea.payloads import read_news
from loopkeeper_operator.forges.github.payloads import read_events
from loopkeeper_operator.forges.objects import explain
from loopkeeper_operator.forges.webhooks import NotRouted
from loopkeeper_operator.intake.dispatch import Dispatcher, Verdict
from loopkeeper_operator.intake.facts import FactFinder
from loopkeeper_operator.intake.index import Sessions
from loopkeeper_operator.intake.shared_map import SharedMap

log = structlog.get_logger()

MAX_BODY = 25 * 2**20
_DEADLINE = 8  # GitHub hangs up after 10 s, and then shows no reason
_PATIENCE = 0.5
# One each: whoever runs one forge must not be able to sign for the other.
_SECRETS = {GITHUB: "WEBHOOK_SECRET", GITEA: "GITEA_WEBHOOK_SECRET"}
_TOO_LARGE = "the body is over 25 MB, which is more than a forge ever sends"
_FORM = "application/x-www-form-urlencoded"

WEBHOOKS = Counter("loopkeeper_webhooks", "Webhooks answered.", ["outcome"])
SECONDS = Histogram("loopkeeper_webhook_seconds", "The time from a webhook's headers to its answer.")


class _Rejected(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Receiver:
    def __init__(self, kube: Kube, config: LiveConfig, finder: FactFinder, clock: Clock) -> None:
        self._config, self._finder, self._clock = config, finder, clock
        self._dispatcher, self._hints = Dispatcher(kube, config, finder, clock), SharedMap(kube, HINTS)

    def ready(self) -> bool:
        return self._config.loaded.is_set() and self._finder.ready

    async def handle(self, provider: str, request: web.Request) -> web.Response:
        """The reply is for whoever reads the forge's delivery log."""
        started, prefix = self._clock.monotonic(), f"X-{FORGE_NAMES[provider]}"
        kind = _header(request, f"{prefix}-Event")
        try:
            async with asyncio.timeout(_DEADLINE):
                document = await _verified_document(provider, request)
                status, (outcome, detail) = 200, await self._receive(provider, kind, document)
        except _Rejected as error:
            status, outcome, detail = error.status, "failed" if error.status >= 500 else "refused", str(error)
        except (KubeError, TimeoutError) as error:
            cause = str(error) or f"not done within {_DEADLINE} s"
            status, outcome, detail = 503, "failed", f"{cause}; redeliver it, or leave it to the poller"
        WEBHOOKS.labels(outcome).inc()
        SECONDS.observe(self._clock.monotonic() - started)
        write = log.info if status == 200 else log.warning
        write(f"webhook.{outcome}", kind=kind, delivery=_header(request, f"{prefix}-Delivery"), message=detail)
        return web.Response(status=status, text=f"{outcome}: {detail}\n")

    async def _receive(self, provider: str, kind: str, document: bytes) -> tuple[str, str]:
        if not kind:
            raise _Rejected(400, f"there is no X-{FORGE_NAMES[provider]}-Event header")
        while not self.ready():
            await asyncio.sleep(0.02)
        config = self._config.current.section(provider)
        try:
            if provider == GITEA:
                events = read_news(kind, document, self._finder.audience(config))
            else:
                events = read_events(kind, document, config, self._clock.now())
        except NotRouted as reason:
            return Verdict.IGNORED, str(reason)
        except ValueError as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise _Rejected(400, f"not the payload of a {config.title} {kind} event: {cause}") from None
        if isinstance(events, Hint):
            await self._hints.write(events.stored(self._clock.time()))
            return Verdict.STORED, f"the operator reads what has happened in {events.repository}"
        patience = _PATIENCE / len(events)
        results = [await self._dispatcher.dispatch(event, patience=patience) for event in events]
        verdict = min((result.verdict for result in results), key=list(Verdict).index)
        return verdict, "; ".join(dict.fromkeys(result.detail for result in results))


async def _verified_document(provider: str, request: web.Request) -> bytes:
    """Everything that the headers can settle comes before the body is read."""
    if provider == GITHUB and "X-Gitea-Event" in request.headers:  # it sends GitHub's headers too
        raise _Rejected(400, "this address is GitHub's; point Gitea's webhook at /webhook/gitea")
    if not (key := _secret(provider)):
        raise _Rejected(503, _no_secret(provider))
    if provider == GITEA and key == _secret(GITHUB):
        raise _Rejected(503, "the receiver has one secret for Gitea and GitHub; give Gitea's webhook another")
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
def _secret(provider: str) -> str | None:
    """Reading its file each time would be a tenth of the work of a webhook."""
    return secret(_SECRETS[provider])


def _no_secret(provider: str) -> str:
    way_out = f"set LOOPKEEPER_{_SECRETS[provider]} to the one that {FORGE_NAMES[provider]} has"
    return f"the receiver has no webhook secret; {way_out}"


def _header(request: web.Request, name: str) -> str:
    """The signature does not cover headers, and these go into the log."""
    return re.sub(r"[^\w.-]", "", request.headers.get(name, "")[:64], flags=re.ASCII)


async def _alive(_: web.Request) -> web.Response:
    """A cloud's load balancer, such as GKE's, sends nothing to a port that does not answer this."""
    return web.Response(text="loopkeeper takes webhooks at POST /webhook and POST /webhook/gitea\n")


async def _serve() -> None:
    required("LISTEN_ADDRESS")
    host, port = address("LISTEN_ADDRESS") or ("", 0)
    if not any(map(_secret, _SECRETS)):
        log.warning("webhook.no_secret", message=_no_secret(GITHUB))
    async with Kube.connect(connections=50) as kube, asyncio.TaskGroup() as tasks:
        config, sessions, clock = LiveConfig(kube), Sessions(kube), Clock()
        finder = FactFinder(kube, sessions, clock)
        receiver = Receiver(kube, config, finder, clock)
        app = web.Application(client_max_size=MAX_BODY + 1)
        app.router.add_get("/", _alive)
        for provider, path in ((GITHUB, "/webhook"), (GITEA, "/webhook/gitea")):
            for spelling in (path, f"{path}/"):
                app.router.add_post(spelling, partial(receiver.handle, provider))
        runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=_DEADLINE)
        await runner.setup()
        try:
            await web.TCPSite(runner, on_both_families(host), port, backlog=1024).start()
            tasks.create_task(config.follow())
            tasks.create_task(sessions.follow())
            tasks.create_task(finder.follow())
            await serve_health(receiver.ready)
        finally:
            await runner.cleanup()  # answers what it has accepted


def main() -> None:
    run_program(_serve)
