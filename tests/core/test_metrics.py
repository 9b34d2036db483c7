import os
import signal
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from tests.support.echo import wait_message
from tests.support.waiting import until


def test_metrics_count_what_happens(rig, item):
    def value(part, name, **labels):
        with urlopen(rig.metrics_url(part)) as reply:
            samples = [s for family in text_string_to_metric_families(reply.read().decode()) for s in family.samples]
        return sum(s.value for s in samples if s.name == f"loopkeeper_{name}" and labels.items() <= s.labels.items())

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
