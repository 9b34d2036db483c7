"""The receiver: verifies a webhook, stores what it asks for, and only then answers."""

import asyncio
import hashlib
import hmac
import re
import time
from collections.abc import Callable
from urllib.parse import parse_qs

import structlog
from aiohttp import web
from cachetools.func import ttl_cache
from prometheus_client import Counter, Histogram
from pydantic import ValidationError

from loopkeeper_api.runtime.health import serve_health
from loopkeeper_api.runtime.kube import Kube, KubeError
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.runtime.program import run_program
from loopkeeper_api.runtime.settings import address, required, secret
from loopkeeper_operator.github.directory import Directory
from loopkeeper_operator.github.dispatch import Dispatcher, Verdict
from loopkeeper_operator.github.objects import explain
from loopkeeper_operator.github.payloads import NotRouted, read_events
from loopkeeper_operator.state import Sessions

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
    def __init__(self, config: LiveConfig, dispatcher: Dispatcher, ready: Callable[[], bool]) -> None:
        self._config, self._dispatcher, self._ready = config, dispatcher, ready

    async def handle(self, request: web.Request) -> web.Response:
        """The reply is for whoever reads GitHub's delivery log."""
        started, kind = time.monotonic(), _header(request, "X-GitHub-Event")
        try:
            async with asyncio.timeout(_DEADLINE):
                status, (outcome, detail) = 200, await self._receive(kind, await _verified_document(request))
        except _Rejected as error:
            status, outcome, detail = error.status, "failed" if error.status >= 500 else "refused", str(error)
        except (KubeError, TimeoutError) as error:
            cause = str(error) or f"not done within {_DEADLINE} s"
            status, outcome, detail = 503, "failed", f"{cause}; redeliver it, or leave it to the poller"
        WEBHOOKS.labels(outcome).inc()
        SECONDS.observe(time.monotonic() - started)
        write = log.info if status == 200 else log.warning
        write(f"webhook.{outcome}", kind=kind, delivery=_header(request, "X-GitHub-Delivery"), message=detail)
        return web.Response(status=status, text=f"{outcome}: {detail}\n")

    async def _receive(self, kind: str, document: bytes) -> tuple[str, str]:
        if not kind:
            raise _Rejected(400, "there is no X-GitHub-Event header")
        while not self._ready():
            await asyncio.sleep(0.02)
        try:
            events = read_events(kind, document, self._config.current.github.host)
        except NotRouted as reason:
            return Verdict.IGNORED, str(reason)
        except ValueError as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise _Rejected(400, f"not the payload of a GitHub {kind} event: {cause}") from None
        patience = _PATIENCE / len(events)
        outcomes = [await self._dispatcher.dispatch(event, patience=patience) for event in events]
        verdict = min((outcome.verdict for outcome in outcomes), key=list(Verdict).index)
        return verdict, "; ".join(dict.fromkeys(outcome.detail for outcome in outcomes))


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


async def _serve() -> None:
    required("LISTEN_ADDRESS")
    if not secret("WEBHOOK_SECRET"):
        log.warning("webhook.no_secret", message=_NO_SECRET)
    async with Kube.connect(connections=50) as kube, asyncio.TaskGroup() as tasks:
        config, sessions = LiveConfig(kube), Sessions(kube)

        def ready() -> bool:
            return config.loaded.is_set() and sessions.synced.is_set()

        receiver = Receiver(config, Dispatcher(kube, config, Directory(sessions)), ready)
        app = web.Application(client_max_size=MAX_BODY + 1)
        app.router.add_post("/webhook", receiver.handle)
        app.router.add_post("/webhook/", receiver.handle)
        runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=_DEADLINE)
        await runner.setup()
        try:
            await web.TCPSite(runner, *address("LISTEN_ADDRESS") or (), backlog=1024).start()
            tasks.create_task(config.follow())
            tasks.create_task(sessions.follow())
            await serve_health(ready)
        finally:
            await runner.cleanup()  # answers what it has accepted


def main() -> None:
    run_program(_serve)
