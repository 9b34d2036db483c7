"""A GitHub that agrees to anything after a set delay.

The tests' fake checks each request against the OpenAPI description. Here that would be charged to whoever waits.
"""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from tests.support.github_events import new_id, stamp


class _Handler(BaseHTTPRequestHandler):
    server: "PlainGitHub"
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # one write for each reply

    def _answer(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(self.server.delay)
        resource = self.path.partition("?")[0].rpartition("/")[2]
        reply: object = {
            "id": new_id(),
            "number": 1,
            "login": "bench",
            "state": "open",
            "labels": [],
            "html_url": self.server.url,
            "created_at": stamp(),
        }
        if resource == "graphql":
            comments = {"nodes": [], "pageInfo": {"hasNextPage": False, "endCursor": None}}
            reply = {"data": {"repository": {"issueOrPullRequest": {"comments": comments}}}}
        elif self.command == "GET" and resource in ("comments", "labels"):
            reply = []
        body = json.dumps(reply).encode()
        self.send_response(201 if self.command == "POST" and resource != "graphql" else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def log_message(self, format: str, *args: object) -> None:
        pass


class PlainGitHub(ThreadingHTTPServer):
    request_queue_size = 256
    delay = 0.0

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
