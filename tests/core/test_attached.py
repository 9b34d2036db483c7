"""With people attached. test_life_cycle.py and test_messages.py also run that way, in `make test-long`."""

import os
import signal

from tests.support import echo
from tests.support.echo import Echo
from tests.support.person import attached_person
from tests.support.terminal import Terminal


def test_exit_is_heard_at_once_and_prints_nothing_for_anybody(rig, repo):
    rig.configure(echo.config(backoff={"initial": "100ms", "max": "100ms"}))
    steered, other = Echo(rig, f"{repo}#1").start(), Echo(rig, f"{repo}#2").start()
    with attached_person(rig), Terminal(["tmux", "attach", "-t", steered.tmux], rig.env) as terminal:
        terminal.wait_for("running")
        for count in range(2, 7):
            os.kill(other.pid, signal.SIGKILL)
            other.wait_starts(count, timeout=20)  # the sweep, every 30 s, could find one exit in that time but not five
        os.kill(steered.pid, signal.SIGKILL)
        terminal.wait_for(f"hello from {steered.wait_starts(2)}")
        terminal.type("\x1b[200~typed\x1b[201~\r")
        steered.wait_messages(["typed"])
        assert b"loopkeeper-died" not in terminal.raw

        # With the agent away, the notice has no client to go to.
        os.kill(rig.pid("node-agent"), signal.SIGSTOP)
        [agent] = rig.tmux("list-clients", "-F", "#{?client_control_mode,#{client_pid},}").stdout.split()
        os.kill(int(agent), signal.SIGKILL)
        os.kill(steered.pid, signal.SIGKILL)
        terminal.wait_for("Pane is dead")
        rig.kill("node-agent")
        terminal.wait_for(f"hello from {steered.wait_starts(3)}")
        assert b"loopkeeper-died" not in terminal.raw
        assert b"find client" not in terminal.raw
