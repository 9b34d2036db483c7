"""A fake GitHub, in a thread of its own.

    with FakeGitHub() as github:  # github.url is the config's apiUrl, github.token the operator's token
        github.fail(502, "POST", "/comments$", stored=True)
        github.comment("octo/repo", 15, "hello").send(webhook_url, secret)
        github.comments("octo/repo", 15)

Every request and reply is checked against GitHub's OpenAPI description. `reset()` and leaving the block raise if one
did not fit. The verbs for what people do are in fake_github_content.py.
"""

import asyncio
import hashlib
import json
import math
import re
import secrets
import socket
import threading
import time
import traceback
from dataclasses import dataclass

import jwt
from aiohttp import web

from tests.support import github_openapi as openapi
from tests.support.fake_github_api import Answer, Call, error
from tests.support.fake_github_content import Content

_AS_THE_APP = ("app", "installations", "create_token")


@dataclass
class Fault:
    method: str | None
    path: str
    times: float
    stored: bool
    answer: Answer | None  # None: no answer until it is released
    hits: int = 0

    def release(self):
        """End the fault. Requests that hang on it lose their connection."""
        self.times = -1


@dataclass
class Request:
    method: str
    path: str
    at: float  # time.monotonic()
    status: int | None = None


class FakeGitHub(Content):
    login = "loopkeeper-bot"  # the account behind the token
    app_id = "4242"
    app_slug = "loopkeeper"
    rate_limit = 1_000_000  # a long run on a short pollInterval would use up GitHub's 5,000

    def __init__(self, host="127.0.0.1", port=0):
        super().__init__()
        self.token = f"ghp_{secrets.token_hex(18)}"
        self.app_public_key = None  # set it to let an App in
        self.installed_on = ["octo"]
        self.token_lifetime = 3600
        self.installation_tokens = {}  # to the time at which each expires
        self.violations = []
        self._faults = []
        self._socket = socket.create_server((host, port), backlog=1024)
        self.url = f"http://{host}:{self._socket.getsockname()[1]}"
        self._downloads = socket.create_server((host, 0))  # logs come from another origin
        self.download_url = f"http://{host}:{self._downloads.getsockname()[1]}"
        self.reset()

    def __enter__(self):
        openapi.description()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()
        self._raise_violations()

    def reset(self):
        """End all faults, and forget all content and requests."""
        with self.lock:
            self.heal()
            self.clear()
            self.requests = []
            self._raise_violations()

    def heal(self):
        """End all faults, the delay and the rate limit. The content stays."""
        with self.lock:
            for fault in self._faults:
                fault.release()
            self._faults = []
            self.delay = 0.0  # seconds before each request is served
            self.rate_remaining, self._rate_reset = self.rate_limit, time.time() + 3600

    def fail(self, status, method=None, path="", times=1, stored=False, headers=None, message="Injected fault"):
        """Answer the next requests whose path matches so; with `stored`, after doing what they ask."""
        return self._add(Fault(method, path, times, stored, error(status, message, headers)))

    def hang(self, method=None, path="", times=math.inf, stored=False):
        """Give these requests no answer; with `stored`, after doing what they ask."""
        return self._add(Fault(method, path, times, stored, None))

    def exhaust_rate_limit(self, seconds):
        """Use up the primary rate limit until that many seconds from now."""
        with self.lock:
            self.rate_remaining, self._rate_reset = 0, math.ceil(time.time() + seconds)

    def seen(self, method=None, path=""):
        """The requests so far whose path matches."""
        return [r for r in list(self.requests) if method in (None, r.method) and re.search(path, r.path)]

    def _add(self, fault):
        with self.lock:
            self._faults.append(fault)
        return fault

    def _raise_violations(self):
        found, self.violations = self.violations, []
        assert not found, "not as GitHub's OpenAPI description says:\n" + "\n".join(dict.fromkeys(found))

    async def _serve(self):
        app = web.Application()
        for name, (method, path) in openapi.OPERATIONS.items():
            app.router.add_route(method, path, self._handle, name=name)
        app.router.add_get("/download/{job_id}", self._download)
        app.router.add_route("*", "/{unknown:.*}", self._unknown)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await runner.setup()
        await web.SockSite(runner, self._socket).start()
        await web.SockSite(runner, self._downloads).start()
        # Not in the loop's executor: Python would wait for that at exit, even after an interrupted test run.
        while not self._stopping.is_set():
            await asyncio.sleep(0.1)
        await runner.cleanup()

    async def _download(self, request):
        if "Authorization" in request.headers:
            self.violations.append("the token was sent along with a download")
        return web.Response(body=self.logs[int(request.match_info["job_id"])])

    async def _unknown(self, request):
        self.violations.append(f"{request.method} {request.path}: not an operation that the fake knows")
        return web.json_response({"message": "Not Found"}, status=404)

    async def _handle(self, request):
        name, raw = request.match_info.route.name, await request.read()
        record = Request(request.method, request.path, time.monotonic())
        self.requests.append(record)
        fault = self._fault_for(request)
        await asyncio.sleep(self.delay)
        try:
            with self.lock:
                body = json.loads(raw) if raw else None
                found = openapi.request_violations(name, request.match_info, request.query, body)
                if not fault or fault.stored:
                    answer = self._answer(name, request, body)
                    found += openapi.reply_violations(name, answer.status, answer.body)
        except Exception:
            answer, found = error(500, "The fake failed"), [traceback.format_exc()]
        self.violations += [f"{request.method} {request.path}: {violation}" for violation in found]
        if fault:
            while fault.answer is None and fault.times >= 0 and request.transport:
                await asyncio.sleep(0.02)
            if fault.answer is None and request.transport:
                request.transport.abort()
            answer = fault.answer or error(504, "Nobody hears this")
        record.status = answer.status
        if answer.status == 304:
            return web.Response(status=304, headers=answer.headers)
        return web.json_response(answer.body, status=answer.status, headers=answer.headers)

    def _fault_for(self, request):
        with self.lock:
            for fault in self._faults:
                fits = fault.method in (None, request.method) and re.search(fault.path, request.path)
                if fits and fault.hits < fault.times:
                    fault.hits += 1
                    return fault
        return None

    def _answer(self, name, request, body):
        if not request.headers.get("User-Agent"):
            return error(403, "Please make sure your request has a User-Agent header")
        if not (login := self._authenticate(name, request.headers.get("Authorization", "").partition(" ")[2])):
            return error(401, "Bad credentials")
        if time.time() >= self._rate_reset:
            self.rate_remaining, self._rate_reset = self.rate_limit, time.time() + 3600
        if self.rate_remaining == 0:
            return error(403, "API rate limit exceeded", self._rate_headers())
        call = Call(self, request, body, login)
        answer = self._redirect(call) or call.refusal(name) or getattr(call, name)()
        if request.method == "GET" and answer.status == 200:
            tag = f'W/"{hashlib.sha256(json.dumps(answer.body).encode()).hexdigest()}"'
            if request.headers.get("If-None-Match") == tag:
                return Answer(304, {}, {"ETag": tag} | self._rate_headers())  # and it costs nothing
            answer.headers["ETag"] = tag
        self.rate_remaining -= 1
        answer.headers |= self._rate_headers()
        return answer

    def _authenticate(self, name, token):
        if name in _AS_THE_APP:
            try:
                claims = jwt.decode(token, self.app_public_key or "", ["RS256"], issuer=self.app_id)
            except jwt.PyJWTError:
                return None
            return f"{self.app_slug}[bot]" if claims["exp"] <= time.time() + 600 else None
        if self.installation_tokens.get(token, 0) > time.time():
            return f"{self.app_slug}[bot]"
        return self.login if token == self.token else None

    def _redirect(self, call):
        if not call.repo or call.repo.name.lower() == (asked := f"{call.path['owner']}/{call.path['repo']}").lower():
            return None
        location = str(call.request.url).replace(f"/repos/{asked}", f"/repos/{call.repo.name}", 1)
        return error(301 if call.request.method == "GET" else 307, "Moved Permanently", {"Location": location})

    def _rate_headers(self):
        return {
            "X-RateLimit-Limit": str(self.rate_limit),
            "X-RateLimit-Remaining": str(self.rate_remaining),
            "X-RateLimit-Reset": str(int(self._rate_reset)),
        }
