"""Operators that choose a leader, in place of the rig's own."""

import contextlib
import os
import signal
import subprocess

from loopkeeper_cli.local import environment, parts
from loopkeeper_operator.leadership import LEASE


class Operators(contextlib.ExitStack):
    def __init__(self, rig, lease_seconds):
        super().__init__()
        self._rig, self._seconds = rig, lease_seconds

    def __enter__(self):
        os.kill(self._rig.pid("operator"), signal.SIGSTOP)
        self.callback(self._rig.kill, "operator")
        return self

    def start(self, name):
        local = self._rig.local
        argv, settings = parts._command(local, local.choices(), "operator")
        settings = {key: value for key, value in settings.items() if not key.endswith("_ADDRESS")}
        settings |= {"LOOPKEEPER_POD_NAME": name, "LOOPKEEPER_LEASE_SECONDS": str(self._seconds)}
        with local.log("operator").open("a") as log:
            process = self.enter_context(subprocess.Popen(argv, env=environment.plain(local) | settings, stderr=log))
        self.callback(process.kill)
        return process

    @property
    def leader(self):
        return (self._rig.api.get("leases", LEASE) or {"spec": {}})["spec"].get("holderIdentity")
