"""The plugin's ways into a node, and the metrics of real pods."""

import json
import re

import yaml

from tests.e2e.release import CHART, until
from tests.support.browser import PHONE, Tab, chromium, served
from tests.support.fake_model import Write
from tests.support.terminal import Terminal


def test_on_the_board_a_phone_allows_a_tool_and_reads_the_killed_session(release, model, git_server, repo):
    git_server.create(repo)
    model.on(prompt := f"Write a note in {repo}.", Write("note", "<script>alert(1)</script>\n"))
    with (
        chromium() as browser,
        served(release.env, "-n", release.namespace) as (address,),
        Tab(browser, address, **PHONE) as phone,
    ):
        session = release.start(f"{repo}#1", harness="claude", prompt=prompt)
        phone.shows(f"{repo}#1", "#NeedsYou")
        phone.button("Allow").tap()
        phone.shows("The agent has your answer", "#said")
        phone.shows("+1", "#Idle")
        release.loop("close", session.ref, "--kill-tmux")
        session.wait("Killed")
        for tab, words in [("diff", "+<script>alert(1)"), ("transcript", prompt), ("history", "session.killed")]:
            phone.go(f"/sessions/{session.name}/{tab}")
            phone.shows(words, ".lines")


def test_a_terminal_is_reached_through_the_board_and_in_no_other_way(release, repo):
    session = release.start(f"{repo}#1")
    assert session.shell("echo said-$((6 * 7))") == "said-42"
    with chromium() as browser:
        web = (release.env, "-n", release.namespace, session.ref)
        with served(*web, "--read-only") as (address,), Tab(browser, address) as tab:
            tab.wait_for("said-42")
            tab.page.frames[1].evaluate(r"term.paste('echo watcher\r')")
        with served(*web) as (address,), Tab(browser, address) as tab:
            tab.wait_for("said-42")
            tab.type("echo web-$((6 * 7))\n")
            tab.wait_for("web-42")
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
    named = json.dumps(specs["PrometheusRule"]) + (CHART.parents[1] / "docs/operating.md").read_text()
    assert served >= set(re.findall(r"\bloopkeeper_\w+", named)) > set()
