"""Helm refuses what loopkeeper would refuse, by name, and passes on the rest unchanged."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from loopkeeper_api.config import ConfigError, parse_config


def _config_of(objects):
    return parse_config(objects["ConfigMap/loopkeeper-config"]["data"]["config.yaml"])


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ({"maxSessionPerNode": 3}, "maxSessionPerNode"),
        ({"maxSessionsPerNode": -1}, "maxSessionsPerNode"),
        ({"runner": "screen"}, "runner"),
        ({"defaultHarness": "cluade"}, "defaultHarness"),
        ({"idle": {"suspendAfter": 30}}, "suspendAfter"),
        ({"idle": {"suspendAfter": "soon"}}, "suspendAfter"),
        ({"retention": {"maxTranscriptSize": "big"}}, "maxTranscriptSize"),
        ({"tmux": {"historyLimit": "many"}}, "historyLimit"),
        ({"harnesses": {"mine": {"kind": "command"}}}, "command"),
        ({"harnesses": {"mine": {"command": ["x"]}}}, "kind"),
        ({"harnesses": {"my agent": {"kind": "claude"}}}, "my agent"),
        ({"harnesses": {"claude": {"arg": ["x"]}}}, "arg"),
        ({"harnesses": {"claude": {"env": {"A-B": "x"}}}}, "A-B"),
        ({"github": {"repositories": "octo/repo"}}, "repositories"),
        ({"github": {"templates": {"coment": "x"}}}, "coment"),
    ],
)
def test_a_bad_config_is_refused_with_its_key(chart, config, key):
    with pytest.raises(ConfigError):
        parse_config(json.dumps(config))
    assert key in chart.refusal({"config": config})


@pytest.mark.parametrize(
    ("values", "key"),
    [
        ({"storage": {"existingclaim": "x"}}, "existingclaim"),
        ({"storage": {"hostPath": "relative"}}, "hostPath"),
        ({"image": {"registry": "https://registry.example.com"}}, "registry"),
        ({"image": {"tag": 1.10}}, "tag"),
        ({"receiver": {"replicas": 0}}, "replicas"),
        ({"receiver": {"enabled": True, "ingress": {"enabled": True}}}, "receiver.ingress.host"),
        ({"receiver": {"ingress": {"enabled": True, "host": "a.example.com"}}}, "receiver.enabled"),
        ({"sessionHost": {"resources": {"limit": {"memory": "1Gi"}}}}, "limit"),
        ({"networkPolicy": {"blockedRanges": ["10.0.0.1"]}}, "blockedRanges"),
    ],
)
def test_a_bad_value_is_refused_with_its_key(chart, values, key):
    assert key in chart.refusal(values)


def test_what_the_schema_cannot_know_is_refused_by_the_job_that_runs_first(chart):
    config = {"harnesses": {"mine": {"kind": "command", "command": ["x"], "readyPattern": "^(> "}}}
    job = chart.render({"config": config})["Job/loopkeeper-check-config"]
    document = job["spec"]["template"]["metadata"]["annotations"]["loopkeeper.dev/config"]
    check = [sys.executable, Path(__file__).parents[2] / "image/check-config", "/dev/stdin"]
    done = subprocess.run(check, input=document, capture_output=True, text=True)
    assert done.returncode == 1
    assert "harnesses.mine.readyPattern: not a regular expression" in done.stderr


def test_without_a_registry_helm_says_how_to_get_images(chart):
    assert "make images push" in chart.template({}).stderr.decode()


def test_a_good_config_reaches_loopkeeper_unchanged(chart):
    config = {
        "defaultHarness": "mine",
        "harnesses": {
            "claude": {"args": ["--model", "a: b # c"]},
            "codex": None,
            "mine": {"kind": "command", "command": ["my-agent", "{{ .Values }}"], "env": {"NOTE": "två\nrader\n"}},
        },
        "idle": None,
        "rescheduleAfter": "1h30m",
        "nodeSilentAfter": "500ms",
        "tmux": {"historyLimit": 2000000},
        "retention": {"maxTranscriptSize": 100000000, "deleteAfter": "never"},
        "github": {"authorizedUsers": ["no", "007"], "repositories": ["octo/*"]},
        "workspace": {"cloneUrl": "git@{host}:{owner}/{repo}.git"},
    }
    assert _config_of(chart.render({"config": config})) == parse_config(json.dumps(config))


def test_a_values_file_saved_on_windows_gives_the_same_config(chart):
    text = "config:\n  idle:\n    suspendAfter: 1h30m  # lunch\n  tmux:\n    # historyLimit: 5\n"
    saved = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
    assert _config_of(chart.render(saved)).idle.suspend_after == 5400


def test_a_config_with_nothing_under_it_means_the_defaults(chart):
    assert _config_of(chart.render(b"config:\n")) == parse_config("")
