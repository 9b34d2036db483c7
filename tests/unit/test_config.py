import re

import pytest

from loopkeeper_api.config import ConfigError, parse_config

CLEAN = """\
defaultHarness: mine
harnesses:
  mine:
    kind: command
    command: [my-agent, --port, 8080]
    env: {DEBUG: true}
  claude:
    args: [--model, opus]
idle:
  suspendAfter: 1h30m
retention:
  maxTranscriptSize: 1Gi
github:
  authorizedUsers: [no, 007]
"""


def test_values_are_read_as_they_were_typed():
    config = parse_config(CLEAN)
    assert (config.idle.suspend_after, config.retention.max_transcript_size) == (5400, 2**30)
    assert (config.harnesses["mine"].command[-1], config.harnesses["mine"].env) == ("8080", {"DEBUG": "true"})
    assert (config.harnesses["claude"].kind, sorted(config.harnesses)) == (
        "claude",
        ["claude", "codex", "mine", "opencode", "shell"],
    )
    assert list(config.github.authorized_users) == ["no", "007"]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n{CLEAN}tmux:\n  # historyLimit: 1\n",
        CLEAN.replace("\n", "  # why\n"),
        CLEAN.replace("1h30m", "90m").replace("1Gi", "1024 MiB"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_config(saved):
    assert parse_config(saved) == parse_config(CLEAN)


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ("idle: {suspendafter: 1m}", "idle.suspendafter: unknown key; did you mean suspendAfter?"),
        ("idle: {suspendAfter: 30}", "idle.suspendAfter: '30' is not a duration"),
        ("defaultHarness: cluade", 'no harness "cluade" in the config; known: claude, codex, opencode, shell'),
        ("harnesses: {a: {kind: command}}", "harnesses.a: kind command needs a command"),
        ("harnesses: {a: {kind: command, command: my-agent}}", "harnesses.a.command: write a list here"),
        ("harnesses: {shell: {readyPattern: '('}}", "harnesses.shell.readyPattern: not a regular expression"),
        ("workspace: {cloneUrl: 'https://me:key@host/{repo}'}", "workspace.cloneUrl: must hold no credentials"),
        ("runner: tmux\nrunner: process", "line 2: runner is given twice"),
        ("idle:\n\tsuspendAfter: 1m", "not valid YAML on line 2"),
        ("# é".encode("cp1252"), "not UTF-8 text"),
        pytest.param("#" * (2**20 + 1), "over the limit of 1Mi", id="too long"),
    ],
)
def test_a_bad_config_names_the_key_and_the_fix(document, said):
    with pytest.raises(ConfigError, match=re.escape(said)):
        parse_config(document)
