"""A real session host with no cluster, for tests of what the agent does through it."""

import asyncio
import contextlib
import subprocess
import tempfile
from pathlib import Path

from loopkeeper_agent.harness.base import Place
from loopkeeper_agent.host.client import HostClient
from loopkeeper_api.layout import HOST_SOCKET, SessionDir
from tests.support.rig import SCRIPTS, clean_env
from tests.support.waiting import until


class SessionHost:
    """`with SessionHost(tmp_path) as host:`. `host.wait(coroutine)` runs the agent's code against it."""

    def __init__(self, directory, env=None):
        self.data, self.credentials = directory / "data", directory / "credentials"
        self._env = clean_env(directory / "home") | (env or {})

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.run_dir = run_dir = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self.credentials.mkdir()
            settings = {
                "LOOPKEEPER_RUN_DIR": str(run_dir),
                "LOOPKEEPER_DATA_DIR": str(self.data),
                "LOOPKEEPER_CREDENTIALS_DIR": str(self.credentials),
            }
            self.process = stack.enter_context(
                subprocess.Popen([SCRIPTS / "loopkeeper-host"], env=self._env | settings)
            )
            stack.callback(self.process.kill)
            until((run_dir / HOST_SOCKET).exists, "the session host to listen")
            self.wait = stack.enter_context(asyncio.Runner()).run
            self.client = HostClient(run_dir, lambda topic: None)
            self.wait(self._connect())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    async def _connect(self):
        connected = asyncio.Event()
        self._serving = asyncio.create_task(self.client.serve(connected))
        await asyncio.wait_for(connected.wait(), 60)

    def place(self, name):
        directory = SessionDir(self.data / "sessions" / name)
        for path in (directory.workspace, directory.home, directory.transcript):
            path.mkdir(parents=True, exist_ok=True)
        return Place(self.client, directory)
