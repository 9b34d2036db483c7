"""The alert rules and docs/monitoring.md, against the metrics in the source."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from tests.support.programs import conda_bin

ROOT = Path(__file__).parents[2]
_NAME = r"\bloopkeeper_[a-z_]+"


@pytest.fixture(scope="module")
def metrics():
    """As they are scraped: a counter's name ends in _total."""
    source = "".join(
        path.read_text() for part in ("api", "operator", "node-agent") for path in (ROOT / part).rglob("*.py")
    )
    found = re.findall(rf'\b(Counter|Gauge|Histogram)\(\s*"({_NAME})"', source)
    return {name.removesuffix("_total") + "_total" if kind == "Counter" else name for kind, name in found}


@pytest.fixture(scope="module")
def rules(chart):
    return chart.render({"monitoring": {"rules": {"enabled": True}}})["PrometheusRule/loopkeeper-alerts"]["spec"]


def test_the_rules_name_only_metrics_that_exist(rules, metrics):
    used = set(re.findall(_NAME, json.dumps(rules)))
    assert used
    assert used <= metrics


def test_the_page_lists_exactly_the_metrics_and_alerts_that_exist(rules, metrics):
    page = (ROOT / "docs/monitoring.md").read_text()
    assert set(re.findall(_NAME, page)) == metrics
    assert set(re.findall(r"Loopkeeper\w+", page)) == {rule["alert"] for rule in rules["groups"][0]["rules"]}


def test_prometheus_fires_on_stuck_messages_and_a_silent_node_and_not_on_a_busy_queue(rules, tmp_path):
    def case(series, *firing):
        inputs = [{"series": name.replace("{", '{namespace="agents",'), "values": v} for name, v in series.items()]
        samples = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in firing]
        query = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "45m"}
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [query | {"exp_samples": samples}]}

    waiting, finished = "loopkeeper_messages_waiting{}", 'loopkeeper_messages_finished_total{phase="Delivered"}'
    cases = [
        case({waiting: "3+0x50", finished: "0+1x50"}),
        case({waiting: "3+0x50", finished: "7+0x50"}, "LoopkeeperMessagesStuck"),
        case({waiting: "0+0x50", 'loopkeeper_sessions{phase="Unknown"}': "2+0x50"}, "LoopkeeperSessionsUnknown"),
        case({waiting: "0+0x10"}, "LoopkeeperOperatorDown"),
    ]
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    (tmp_path / "cases.json").write_text(json.dumps({"rule_files": ["rules.json"], "tests": cases}))
    promtool = conda_bin("prometheus=2.34.0") / "promtool"
    done = subprocess.run([promtool, "test", "rules", tmp_path / "cases.json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
