"""The two tools that are compared, behind one interface."""

import json
import socket
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

from loopkeeper_api.layout import tmux_socket
from loopkeeper_cli.local import downloads
from tests.support import echo, github_events
from tests.support.github_flow import listening
from tests.support.programs import embedded_bin
from tests.support.rig import SCRIPTS, Rig, merged
from tests.support.waiting import until

REPO = "octo/repo"
_THE_LOOP = "the-loopy-one==20.10.2"


def config(github_url: str) -> dict[str, object]:
    heard = merged(listening(REPO, apiUrl=github_url), {"reactions": {"enabled": True}})
    return dict(echo.config(**heard, maxSessionsPerNode=500))


class Contender(ABC):
    label: str
    url: str
    secret: str

    def post(self, webhook: github_events.Webhook) -> float:
        """Returns when it was sent."""
        request, began = webhook.request(self.secret), time.monotonic()
        reply = github_events.post(self.url, *request)
        if reply.status >= 300:
            raise OSError(f"{type(self).__name__} refused a webhook: {reply}")
        return began

    @abstractmethod
    def started(self, numbers: list[int]) -> list[float]:
        """When the harnesses of these items started, for those that have."""

    @abstractmethod
    def notes(self, number: int) -> list[Any]: ...

    def submitted(self, number: int, token: str) -> float | None:
        return next((note["at"] for note in self.notes(number) if token in note.get("message", "")), None)


class Loopkeeper(Contender):
    label = github_events.LABEL

    def __init__(self, rig: Rig) -> None:
        self._rig, self.url, self.secret = rig, rig.webhook_url, rig.webhook_secret

    def started(self, numbers: list[int]) -> list[float]:
        return [notes[0]["at"] for notes in map(self.notes, numbers) if notes]

    def notes(self, number: int) -> list[Any]:
        return list(echo.Echo(self._rig, f"{REPO}#{number}").notes)


class TheLoop(Contender):
    """Its webhook receiver, with a private tmux server, and the echo program under the name `claude`."""

    label = "the-loop: auto-execute"
    secret = "a webhook secret for the bench"

    def __init__(self, scratch: Path, github_url: str) -> None:
        self._home, self._github_url = scratch / "the-loop", github_url

    def __enter__(self) -> Self:
        with downloads.cached("venv", [_THE_LOOP]) as (venv, missing):
            if missing:
                subprocess.run([SCRIPTS / "uv", "venv", "--quiet", "--python", sys.executable, venv], check=True)
                install = ["pip", "install", "--quiet", "--compile-bytecode", "--python", str(venv), _THE_LOOP]
                subprocess.run([SCRIPTS / "uv", *install], check=True)
        home = self._home
        (home / "bin").mkdir(parents=True)
        python, flags, program = echo.PROGRAM
        (home / "bin/claude").write_text(f"#!{python} {flags}\n{Path(program).read_text()}")
        (home / "bin/claude").chmod(0o755)
        (home / "bin/tmux").symlink_to(embedded_bin() / "tmux")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = probe.getsockname()
        self.url = f"http://127.0.0.1:{address[1]}/gh-webhook"
        (home / "config.yaml").write_text(json.dumps(self._settings(address[1])))
        env = {
            "HOME": str(home),
            "PATH": f"{home}/bin:{venv}/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "TMUX_TMPDIR": str(home),
            "GH_TOKEN": "unused",
            "THE_LOOP_CLI_CONFIG": str(home / "config.yaml"),
            "THE_LOOP_GH_WEBHOOK_SECRET": self.secret,
        }
        with (home / "receiver.log").open("w") as log:
            argv = [str(venv / "bin/python"), "-m", "the_loop.daemon_entry", "gh-webhook"]
            self._process = subprocess.Popen(argv, env=env, cwd=home, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        def listens() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(address) == 0

        until(listens, (home / "receiver.log").read_text)
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        subprocess.run([self._home / "bin/tmux", "-S", tmux_socket(self._home), "kill-server"], capture_output=True)

    def _settings(self, port: int) -> dict[str, object]:
        return {
            "version": "0.12.0",
            "state": {"root": str(self._home / "state")},
            "webhooks": {"ghWebhook": {"enabled": True, "host": "127.0.0.1", "port": port}},
            "integrations": {"github": {"api": {"baseUrl": self._github_url}}},
            "routing": {
                "enabled": True,
                "authorizedUsers": [github_events.USER],
                "spawnOnUnmatched": "labeled",
                "spawnWorkdir": str(self._home),
                "control": {"requireStartCommand": False},
                "announce": {"enabled": True},
                "reactions": {"enabled": True},
            },
        }

    def started(self, numbers: list[int]) -> list[float]:
        starts = {note["env"]["THE_LOOP_WORK_ITEM"]: note["at"] for note in reversed(self.notes(0)) if "pid" in note}
        return [starts[ref] for number in numbers if (ref := f"github:{REPO}#{number}") in starts]

    def notes(self, number: int) -> list[Any]:
        """Its harnesses share a home, and so a log."""
        log = self._home / "log.jsonl"
        return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []
