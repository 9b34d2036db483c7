"""One work item's workspace on a real session host, driven as the agent drives it."""

import asyncio
import json
from functools import partial

from loopkeeper_agent.harness.base import CannotStart, NotYet
from loopkeeper_agent.workspace.preparation import Workspace
from loopkeeper_api import names, workitem
from loopkeeper_api.config import parse_config
from loopkeeper_api.runtime.live_config import LiveConfig
from loopkeeper_api.session import Session
from tests.support.clock import FakeClock
from tests.support.git_server import git
from tests.support.rig import merged
from tests.support.waiting import PATIENCE


class WorkItemOnHost:
    def __init__(self, host, server, ref, profile=None, config=None, annotations=None):
        self.host, self.ref, self.annotations, self.status = host, ref, annotations or {}, {}
        self.place = host.place(names.directory_name(workitem.parse(ref)))
        self.path, self.home = self.place.dir.workspace, self.place.dir.home
        self.clock, self.live, self.waits = FakeClock(), LiveConfig(None), []
        profiles = {"profiles": {"own": {"repositories": ["*/*"], **profile}}} if profile is not None else {}
        self.live.current = parse_config(json.dumps(merged(server.config | profiles, config or {})))
        self._woken = asyncio.Event()
        self.restart_agent()

    def restart_agent(self):
        self.workspace = Workspace(self.place, self.live, "node", self._woken.set, self.clock)

    @property
    def session(self):
        metadata = {"name": "session", "annotations": self.annotations}
        return Session.model_validate({"metadata": metadata, "spec": {"workItem": self.ref}, "status": self.status})

    def prepare(self):
        self.prepared = self.host.wait(self._until_done(self.workspace.prepare))
        return self

    def follow_merge(self, number):
        """What the agent is told."""
        self.status["pullRequest"] = {"ref": f"{self.ref.partition('#')[0]}#{number}", "state": "Merged"}
        self.host.wait(self._until_done(partial(self.workspace.follow_merge, idle=True)))
        return self.news

    @property
    def news(self):
        """Whatever the agent has not been told before."""
        return self.host.wait(self.workspace.attach_news("a message"))

    def obstacle(self, until=lambda cause: False):
        """What the status says in the end, or as soon as `until` holds for it."""
        try:
            self.host.wait(self._until_done(self.workspace.prepare, until))
        except CannotStart as error:
            return error.cause
        raise AssertionError("the workspace is ready")

    def retry(self):
        """After a failure, which is reported until a try gets past it."""
        self.clock.advance(3600)
        self.host.wait(self._until_done(self.workspace.prepare, patient=True))
        return self.prepare()

    async def _until_done(self, step, until=lambda cause: False, patient=False):
        async with asyncio.timeout(PATIENCE):
            while True:
                self._woken.clear()
                try:
                    return await step(self.session)
                except CannotStart as error:
                    self.waits.append(error.cause)
                    if until(error.cause) or not (patient or isinstance(error, NotYet)):
                        raise
                await self._woken.wait()

    def run(self, script):
        """As the harness."""
        done = self.host.wait(self.place.run([*self.prepared.wrapper, "sh", "-ec", script], {}))
        assert done.code == 0, done.err
        return done.out.strip()

    @property
    def branch(self):
        return git(self.path, "branch", "--show-current")

    @property
    def transcript(self):
        return "".join(path.read_text() for path in sorted(self.place.dir.transcript.glob("[0-9]*")))
