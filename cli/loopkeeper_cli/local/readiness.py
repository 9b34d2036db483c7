"""Whether a part that runs is ready for work."""

import contextlib
import http.client
import socket
import ssl
from pathlib import Path

from loopkeeper_cli.local import parts, pki
from loopkeeper_cli.local.directory import LocalDir


def is_ready(local: LocalDir, part: str) -> bool:
    choices = local.choices()
    try:
        match part:
            case "etcd":
                with socket.socket(socket.AF_UNIX) as probe:
                    probe.connect(str(Path(choices.run_dir) / parts.ETCD_SOCKET))
                return True
            case "kube-apiserver":
                trust = ssl.create_default_context(cafile=local.pki / "server.crt")
                server = http.client.HTTPSConnection(choices.address("api"), timeout=5, context=trust)
                return _answers(server, "/readyz", {"Authorization": f"Bearer {pki.token(local)}"})
            case _:
                port, path = ("health", "/readyz") if part in parts.API_CLIENTS else ("metrics", "/metrics")
                return _answers(http.client.HTTPConnection(choices.address(f"{part}-{port}"), timeout=5), path, {})
    except (OSError, http.client.HTTPException):
        return False


def _answers(server: http.client.HTTPConnection, path: str, headers: dict[str, str]) -> bool:
    with contextlib.closing(server):
        server.request("GET", path, headers=headers)
        reply = server.getresponse()
        reply.read()
        return reply.status == 200
