import os
import signal
import socket

import pytest

from loopkeeper_api.layout import RELAY_SOCKET
from tests.support.waiting import until


@pytest.mark.parametrize("next_to_die", ["node-agent", "session-host"])
def test_agent_that_dies_before_reading_a_reply_leaves_no_tmux_client(rig, item, next_to_die):
    def clients():
        return rig.tmux("list-clients", "-F", "#{client_pid}").stdout.split()

    item.start()
    os.kill(rig.pid("node-agent"), signal.SIGSTOP)  # or it would take its connection straight back
    with socket.socket(socket.AF_UNIX) as relay:
        relay.connect(str(rig.run_dir / RELAY_SOCKET))
        relay.sendall(b"list-keys\n" * 100)  # more output than the socket holds
        relay.recv(1)
    rig.kill(next_to_die)
    if next_to_die != "node-agent":
        os.kill(rig.pid("node-agent"), signal.SIGCONT)
    item.send("hello")
    item.wait_messages(["hello"])
    until(lambda: len(clients()) == 1, lambda: f"one client, not {clients()}")
