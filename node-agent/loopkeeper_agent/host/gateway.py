"""Keeping the gateway's program running, from the first session that needs it on.

helper:  {"directory": "...", "serve": true}    read the policy in there; with false, close that socket
gateway: {"error": null}                        one for each request, in order
gateway: {"changed": "TOPIC"}                   a session's counts
"""

import asyncio
import json
import subprocess
import sys
from collections import deque
from collections.abc import Callable

import structlog

_PROGRAM = [sys.executable, "-P", "-m", "loopkeeper_agent.gateway.main"]
_PATIENCE = 14.0  # less than the agent's

log = structlog.get_logger()


class GatewayProcess:
    def __init__(self) -> None:
        self.subscribers: set[Callable[[str], None]] = set()
        self._served: set[str] = set()
        self._replies: deque[asyncio.Future[str | None]] = deque()
        self._process: asyncio.subprocess.Process | None = None
        self._started = asyncio.Event()
        self._supervising: asyncio.Task[None] | None = None

    async def request(self, directory: str, serve: bool) -> None:
        if serve:
            self._served.add(directory)
        elif directory in self._served:
            self._served.remove(directory)
        else:
            return
        self._supervising = self._supervising or asyncio.create_task(self._supervise())
        await asyncio.wait_for(self._started.wait(), _PATIENCE)
        process = self._process
        try:
            error = await asyncio.wait_for(asyncio.shield(self._send(directory)), _PATIENCE)
        except TimeoutError:
            error = "the gateway did not answer, and is started again"
            if process and process.returncode is None:
                process.kill()  # it must not go on under the earlier policy
        if error:
            raise OSError(error)

    def _send(self, directory: str) -> asyncio.Future[str | None]:
        assert self._process and self._process.stdin
        self._replies.append(reply := asyncio.get_running_loop().create_future())
        request = {"directory": directory, "serve": directory in self._served}
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        return reply

    async def _supervise(self) -> None:
        pause, clock = 0.0, asyncio.get_running_loop()
        while True:
            began = clock.time()
            try:
                log.warning("the gateway ended", code=await self._run())
            except OSError as error:
                log.error("the gateway cannot be started", error=str(error))
            pause = 0.05 if clock.time() - began > 10 else min(pause * 2 + 0.05, 5)
            await asyncio.sleep(pause)

    async def _run(self) -> int:
        process = await asyncio.create_subprocess_exec(*_PROGRAM, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert process.stdin and process.stdout
        self._process = process
        try:
            for directory in self._served:
                self._send(directory)
            self._started.set()
            while (line := await process.stdout.readline()).endswith(b"\n"):
                if "changed" in (message := json.loads(line)):
                    for subscriber in self.subscribers:
                        subscriber(message["changed"])
                else:
                    self._replies.popleft().set_result(message["error"])
        finally:
            self._started.clear()
            process.stdin.close()
            while self._replies:
                self._replies.popleft().set_result("the gateway ended, and is started again; see the host's log")
        return await process.wait()
