import os
import signal
from functools import partial

from tests.support.echo import wait_message
from tests.support.metrics import metric
from tests.support.waiting import until


def test_metrics_count_what_happens(rig, item):
    value = partial(metric, rig)
    respawns, timed = value("node-agent", "respawns_total"), value("operator", "message_delivery_seconds_count")
    os.kill(item.start(paused=True).pid, signal.SIGKILL)
    until(lambda: value("node-agent", "respawns_total") == respawns + 1, "the respawn")
    wait_message(rig, item.send("hello"), reason="Paused")
    until(lambda: value("operator", "sessions", phase="Running") == 1, "the phase")
    assert value("operator", "messages_waiting") == 1
    rig.patch(item.name, paused=False)
    until(lambda: value("operator", "message_delivery_seconds_count") == timed + 1, "the delivery")
    assert value("operator", "messages_waiting") == 0
    assert value("session-host", "host_requests_total", op="append", result="ok") >= 2
