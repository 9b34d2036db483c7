"""The plugin's ways into a node, and the metrics of real pods."""

import asyncio
import contextlib
import json
import re

import aiohttp
import pytest
import yaml

from tests.e2e.release import CHART, until
from tests.support.terminal import Terminal


@contextlib.contextmanager
def _web(release, *args):
    with Terminal(["kubectl", "loop", "web", "-n", release.namespace, *args], release.env, columns=300) as terminal:
        terminal.wait_for("Ctrl-C stops", timeout=120)
        yield re.search(r"http://\S+", terminal.text)[0]


async def _use_page(address, shown, keys, reply, origin=None):
    """What ttyd's page does; tests/browser has the page itself."""
    site, _, query = address.partition("/?")
    async with (
        asyncio.timeout(120),
        aiohttp.ClientSession() as http,
        http.ws_connect(f"{site}/ws?{query}", protocols=["tty"], origin=origin or site) as socket,
    ):

        async def read_until(text):
            output = b""
            while text.encode() not in output:
                output += (await socket.receive_bytes())[1:]

        await socket.send_json({"columns": 120, "rows": 30})
        await read_until(shown)
        await socket.send_bytes(b"0" + keys.encode())
        await read_until(reply)


def test_the_web_terminal_is_reached_by_a_forward_and_in_no_other_way(release, repo):
    session = release.start(f"{repo}#1")
    assert session.shell("echo said-$((6 * 7))") == "said-42"
    with _web(release, session.ref, "--read-only") as address:
        asyncio.run(_use_page(address, "said-42", "echo watcher\r", ""))
    with _web(release, session.ref) as address:
        asyncio.run(_use_page(address, "said-42", "echo web-$((6 * 7))\r", "web-42"))
        with pytest.raises(aiohttp.ClientError):
            asyncio.run(_use_page(address, "said-42", "", "", origin="http://other.example"))
    assert "watcher" not in session.screen

    sockets = release.exec(session.status["agentPod"], "sh", "-c", "cat /proc/net/tcp*").stdout
    listening = {line.split()[1] for line in sockets.splitlines() if line.split()[3] == "0A"}
    assert {int(port, 16) for host, port in (each.split(":") for each in listening) if host != "0100007F"} == {
        8081,
        9090,
        9091,
    }


def test_logs_follow_a_session_and_outlast_it(release, repo):
    session = release.start(f"{repo}#1")
    assert session.shell("echo said-$((6 * 7))") == "said-42"
    with Terminal(["kubectl", "loop", "logs", "-f", "-n", release.namespace, session.ref], release.env) as terminal:
        terminal.wait_for("said-42")
        session.shell("echo later-$((6 * 7))")
        terminal.wait_for("later-42")
    pod, count = session.status["agentPod"], "cat /proc/[0-9]*/cmdline | grep -ac 'tran[s]cript'"
    until(lambda: release.exec(pod, "sh", "-c", count, check=False).stdout == "0\n", "the reader in the pod to end")

    release.loop("close", session.ref, "--kill-tmux")
    session.wait("Killed")
    transcript = release.loop("logs", session.ref).stdout
    assert "said-42" in transcript and "later-42" in transcript
    assert "session.spawned" in release.loop("events", session.ref).stdout


def test_the_doctor_finds_nothing_wrong(release):
    until(lambda: release.loop("doctor", check=False).returncode == 0, lambda: release.loop("doctor", check=False))


def test_the_pod_monitors_ports_serve_every_metric_that_the_alerts_and_the_manual_name(release):
    values = release.values | {"monitoring": {"podMonitor": {"enabled": True}, "rules": {"enabled": True}}}
    rendered = release.helm("template", CHART, "--values", "-", input=json.dumps(values)).stdout
    specs = {found["kind"]: found.get("spec") for found in yaml.load_all(rendered, yaml.CSafeLoader) if found}
    selector = ",".join(map("=".join, specs["PodMonitor"]["selector"]["matchLabels"].items()))
    wanted = {endpoint["port"] for endpoint in specs["PodMonitor"]["podMetricsEndpoints"]}

    served = set()
    for pod in release.list("pods", "-l", selector):
        for port in (port for container in pod["spec"]["containers"] for port in container.get("ports", [])):
            if port["name"] in wanted:
                path = f"/api/v1/namespaces/{release.namespace}/pods/{pod['metadata']['name']}:{port['containerPort']}"
                text = release.kubectl("get", "--raw", f"{path}/proxy/metrics").stdout
                served |= set(re.findall(r"^# TYPE (\w+)", text, re.M))
    named = json.dumps(specs["PrometheusRule"]) + (CHART.parents[1] / "docs/monitoring.md").read_text()
    assert served >= set(re.findall(r"\bloopkeeper_\w+", named)) > set()
