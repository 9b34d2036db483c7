"""Who may talk to the board: a browser that has the token, on a page of the board's own."""

import ipaddress
import secrets
import socket

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"


class Guard:
    def __init__(self, listen: str, port: int) -> None:
        self.token = secrets.token_urlsafe(24)
        self._cookie = f"loopkeeper-{port}"  # cookies know no ports, and two boards may run at once
        self._names = {"localhost", listen.lower()}
        if listen.strip("[]") in ("0.0.0.0", "::"):
            self._names.add(socket.gethostname().lower())

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if not self._is_ours(host):
            raise web.HTTPForbidden(text="The board does not answer to this name. Use the address that it printed.")
        acts = request.method not in ("GET", "HEAD") or "Upgrade" in request.headers
        if (acts or origin) and origin != f"http://{host}":
            raise web.HTTPForbidden(text="The board takes requests only from its own pages.")
        if not acts and self._is_token(request.query.get("token", "")):
            rest = request.rel_url.without_query_params("token")
            onward = web.HTTPSeeOther("/" + str(rest).lstrip("/"))
            # Not Strict, or an address that is opened from a chat or a mail would lose it in this redirect.
            onward.set_cookie(self._cookie, self.token, httponly=True, samesite="Lax")
            raise onward
        if not self._is_token(request.cookies.get(self._cookie, "")):
            raise web.HTTPUnauthorized(text="Open the address that `kubectl loop web` printed, with its token.")
        return await handler(request)

    async def add_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        for name, value in (_HEADERS | {"Content-Security-Policy": _POLICY}).items():
            response.headers.setdefault(name, value)

    def _is_token(self, given: str) -> bool:
        return given.isascii() and secrets.compare_digest(given, self.token)

    def _is_ours(self, host: str) -> bool:
        """Another site can point its own name at us, but cannot be served from an address that leads to us."""
        try:
            name = URL(f"http://{host}").host or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False
