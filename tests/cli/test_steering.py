"""`kubectl loop start`, `send`, `pause`, `resume`, `restart` and `close`."""

import json

import pytest
import yaml

from tests.support import echo
from tests.support.echo import wait_message
from tests.support.rig import MESSAGES, SESSIONS
from tests.support.waiting import until


def test_a_session_from_start_to_close_and_back(rig, item):
    started = rig.loop("start", item.ref, "--prompt", "-", input="\ufeffFix it,\r\nplease.\r\n").stdout
    assert started.startswith(f"github:{item.ref} runs echo on node local.")
    item.wait_messages(["Fix it,\nplease."])

    rig.loop("pause", item.ref)
    held = json.loads(rig.loop("send", "--work-item", item.ref, "-o", "json", "--", "-n \x1b[2Jnext").stdout)
    wait_message(rig, held["metadata"]["name"], reason="Paused")
    assert held["spec"]["text"] == "-n \x1b[2Jnext"
    rig.loop("resume", item.ref)
    assert "is delivered" in rig.loop("send", item.ref, "last", "--wait").stdout
    item.wait_messages(["Fix it,\nplease.", item.messages[1], "last"])

    first = item.pid
    rig.loop("restart", item.ref)
    assert rig.pane_pid(item.tmux) != first and not echo.alive(first)

    assert "is retained" in rig.loop("close", item.ref).stdout
    assert item.status["phase"] == "Retained" and item.tmux in rig.tmux_sessions()
    assert (
        yaml.safe_load(rig.loop("close", item.ref, "--kill-tmux", "-o", "yaml").stdout)["status"]["phase"] == "Killed"
    )
    assert item.tmux not in rig.tmux_sessions()

    rig.loop("start", item.ref, "--prompt", "Again.")
    assert item.status["phase"] == "Running" and len(rig.api.list(SESSIONS)) == 1
    until(lambda: item.messages[-1] == "Again.", "the new prompt")


@pytest.mark.long
def test_every_spelling_finds_the_session_whatever_its_resource_is_called(rig, repo):
    rig.configure(echo.config())
    name = rig.apply(f"{repo.upper()}#15", name="by-hand", linkedItems=[f"{repo}#99"])
    other = rig.apply(f"{repo}#1")
    tmux = rig.wait_phase(name, "Running")["status"]["tmuxSession"]
    for ref in (f"github:{repo}#15", f" https://github.com/{repo}/issues/15#top\r", name, tmux, f"{repo}#99"):
        assert rig.loop("pause", ref, "-o", "name").stdout == "workitemsession.loopkeeper.dev/by-hand\n"
    assert not rig.session(other)["spec"]["paused"]
    assert rig.loop("close", f"{repo}#99", check=False).returncode == 1
    assert rig.session(name)["spec"]["state"] == "running"


def test_close_follows_the_config_and_a_closed_session_takes_nothing(rig, item, refused):
    rig.configure(echo.config(tmux={"keepSessionOnClose": False}))
    item.start()
    assert "is killed" in rig.loop("close", item.ref).stdout
    assert f"`kubectl loop start github:{item.ref}` continues it" in refused("send", item.ref, "hello")
    assert "has the harness echo" in refused("start", item.ref, "--harness", "shell")
    assert rig.api.list(MESSAGES) == [] and item.status["phase"] == "Killed"


def test_a_named_message_is_sent_once_and_a_wait_that_runs_out_says_why(rig, item, refused):
    item.start(paused=True)
    rig.loop("send", item.ref, "once", "--id", "ci-7")
    wait_message(rig, "ci-7", reason="Paused")
    late = refused("send", item.ref, "once", "--id", "ci-7", "--wait", "--timeout", "100ms")
    assert "paused" in late and "stays queued" in late
    assert "choose another --id" in refused("send", item.ref, "other", "--id", "ci-7")
    assert [message["spec"]["text"] for message in rig.api.list(MESSAGES)] == ["once"]


@pytest.mark.long
def test_a_start_that_fails_says_why(rig, repo, refused):
    programs = {"crash": ["sh", "-c", "exit 3"], "absent": ["no-such-\x1b[2Jprogram"]}
    rig.configure({"harnesses": {name: {"kind": "command", "command": argv} for name, argv in programs.items()}})
    assert 'no harness "cluade" in the config; known: ' in refused("start", f"{repo}#1", "--harness", "cluade")
    assert "takes no messages" in refused("start", f"{repo}#1", "--prompt", "hello")
    assert rig.api.list(SESSIONS) == []
    assert 'no program "no-such-\\x1b[2Jprogram"' in refused("start", f"{repo}#2", "--harness", "absent")
    rig.wait_phase(rig.apply(f"{repo}#3", harness="crash"), "Backoff")
    assert "keeps exiting with status 3" in refused("start", f"{repo}#3")


@pytest.mark.long
def test_a_start_with_choices_and_a_budget(rig, repo, item, refused):
    profiles = {"mine": {"repositories": [repo], "budget": 5}, "theirs": {"repositories": ["corp/vault"]}}
    rig.configure(echo.config(profiles=profiles))
    assert f"is for other repositories; {repo} can use: mine" in refused("start", item.ref, "--profile", "theirs")
    assert "is not a budget" in refused("start", item.ref, "--budget", "1,50", code=2)
    assert rig.api.list(SESSIONS) == []
    started = rig.loop("start", item.ref, "--model", "big-1", "--priority", "-2", "--budget", "$2.5", "--no-wait")
    spec = rig.session(item.name)["spec"]
    assert (spec["model"], spec["priority"], spec["budget"]) == ("big-1", -2, 2.5), started
    until(lambda: item.status.get("profile") == "mine", "the profile")
    assert "has the profile mine" in refused("start", item.ref, "--profile", "theirs")
    assert "of a budget of $30.00" in rig.loop("budget", item.ref, "30").stdout
    assert "of a budget of $5.00" in rig.loop("budget", item.ref, "default").stdout
    assert "budget" not in rig.session(item.name)["spec"]
