"""The alert rules and docs/operating.md, against the metrics in the source."""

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
    page = (ROOT / "docs/operating.md").read_text()
    assert set(re.findall(_NAME, page)) == metrics
    assert set(re.findall(r"Loopkeeper\w+", page)) == {rule["alert"] for rule in rules["groups"][0]["rules"]}


def test_prometheus_loads_the_rules(rules, tmp_path):
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    (tmp_path / "prometheus.yml").write_text("rule_files: [rules.json]")
    argv = [conda_bin("prometheus=2.34.0") / "prometheus", "--web.listen-address=127.0.0.1:0"]
    with subprocess.Popen(argv, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as prometheus:
        try:
            log = ""
            while "Server is ready" not in log:
                line = prometheus.stderr.readline()
                assert line, log
                log += line
        finally:
            prometheus.kill()
