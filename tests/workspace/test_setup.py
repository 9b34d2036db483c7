import asyncio

import pytest

from loopkeeper_agent.workspace import caches
from loopkeeper_api import labels
from tests.support import echo
from tests.support.git_server import shell

SETUP = ".loopkeeper/setup"


def test_it_runs_once_with_its_output_in_the_transcript_and_hands_variables_on(item, server, repo, host):
    (host.credentials / "DB_KEY").write_text("the database")
    script = """
        echo "installing for $CI with ${#DB}"; echo once >>~/runs
        sleep 600 & echo $! >~/left
        echo "PATH=$PWD/tools:$PATH" >>"$LOOPKEEPER_ENV"; echo "URL=$DB?a=b&c \\$HOME" >>"$LOOPKEEPER_ENV"
    """
    server.change(repo, {SETUP: script, "tools/hello": "#!/bin/sh\necho hi"}, "chmod +x tools/*; git add tools")
    issue = item(profile={"env": {"CI": "1"}, "secrets": {"DB": "DB_KEY"}}).prepare()
    assert issue.transcript.splitlines() == ["[loopkeeper: setting up the workspace]", "installing for 1 with 12"]
    assert not echo.alive(int((issue.home / "left").read_text()))
    issue.restart_agent()
    issue.annotations[labels.RESTARTED_AT] = "again"
    script = 'cat ~/runs; hello; bash -lc hello; echo "$URL"'
    assert issue.prepare().run(script).splitlines() == ["once", "hi", "hi", "the database?a=b&c $HOME"]
    assert "database" not in str(issue.prepared)


def test_a_pull_request_does_not_get_its_own_version_run(item, server, repo):
    server.change(repo, {SETUP: "echo reviewed >~/ran"})
    head = server.change(repo, {SETUP: "echo proposed >~/ran"}, branch="feature")
    shell(server.path(repo), f"git update-ref refs/pull/2/head {head}")
    pull = item(2, annotations={labels.BRANCH: "feature"}).prepare()
    assert pull.run(f"cat ~/ran {SETUP}").splitlines() == ["reviewed", "echo proposed >~/ran"]
    server.change(repo, script=f"ln -sf ../README {SETUP}; git add .")
    assert "is a link or a directory" in item(3).obstacle().message


@pytest.mark.parametrize(
    "saved",
    [
        b"#!/bin/sh\r\nif true; then\r\n  echo ok >~/ran\r\nfi\r\n",
        b"\xef\xbb\xbf#! /usr/bin/env bash\n[[ 1 ]] && echo ok >~/ran",
        b"# caf\xe9\nsource /dev/null\necho ok >~/ran\n",
    ],
    ids=["CRLF", "BOM", "no first line, and Latin-1"],
)
def test_a_script_runs_however_it_was_saved_and_with_no_execute_bit(item, server, repo, saved):
    server.change(repo, {SETUP: saved})
    assert (item().prepare().home / "ran").read_bytes() == b"ok\n"


@pytest.mark.parametrize(
    ("saved", "said"),
    [
        ("echo ok".encode("utf-16"), "is not UTF-8 text"),
        ("#!/usr/bin/nothing\n", "/usr/bin/nothing: not found"),
        ('echo "export A=secret" >$LOOPKEEPER_ENV', "line 1 of $LOOPKEEPER_ENV is not NAME=VALUE"),
        ("false | cat; echo not reached", "exited with status 1"),
    ],
    ids=["UTF-16", "no such interpreter", "a bad variable", "a failure in a pipeline"],
)
def test_a_script_that_cannot_work_says_why(item, server, repo, saved, said):
    server.change(repo, {SETUP: saved})
    assert said in item().obstacle().message


def test_a_failure_shows_its_masked_end_and_waits_for_a_restart_which_gets_the_fix(item, server, repo, host):
    (host.credentials / "DB_KEY").write_text("correct horse battery")
    script = r"echo try >>~/runs; seq 5000; printf '\033[31mno way into %s\033[0m\n' " '"$DB"; test -f fixed'
    server.change(repo, {SETUP: script})
    issue = item(profile={"secrets": {"DB": "DB_KEY"}})
    cause = issue.obstacle()
    assert cause.reason == "SetupFailed" and "status 1; `kubectl loop restart`" in cause.message
    assert cause.message.endswith("5000\nno way into ***") and len(cause.message) < 2000
    server.change(repo, {"fixed": ""})
    issue.restart_agent()
    issue.clock.advance(86400)
    assert issue.obstacle() == cause
    issue.annotations[labels.RESTARTED_AT] = "now"
    assert issue.prepare().run("cat ~/runs").split() == ["try", "try"]


def test_one_that_hangs_is_ended(item):
    issue = item(profile={"setup": "setsid sleep 600 & echo $! >~/pid; echo waiting; wait", "setupTimeout": "2s"})
    cause = issue.obstacle()
    assert cause.reason == "SetupTimedOut" and "(2s)" in cause.message and cause.message.endswith("waiting")
    assert not echo.alive(int((issue.home / "pid").read_text()))


def test_its_progress_shows_and_one_that_is_cut_short_runs_again(item, host):
    script = """
        echo $$ >>~/runs
        case $(wc -l <~/runs) in
          1) kill -9 $$ ;;
          2) echo "half-way, with $GH_TOKEN"; printf unfinished; sleep 600 ;;
        esac
    """
    issue = item(profile={"setup": script})
    waiting = issue.obstacle(lambda cause: "half-way" in cause.message)
    assert (waiting.reason, waiting.message) == ("SettingUp", "the workspace is being set up: half-way, with ***")

    async def lose_the_agent():
        for task in asyncio.all_tasks():
            if "Background" in task.get_coro().__qualname__:
                task.cancel()

    host.wait(lose_the_agent())
    issue.restart_agent()
    runs = issue.prepare().run("cat ~/runs").split()
    assert len(runs) == 3 and not echo.alive(int(runs[1]))


def test_a_workspace_from_before_there_was_a_set_up_is_left_alone(item, server, repo):
    server.change(repo, {SETUP: "touch ran"})
    issue = item()
    shell(issue.path, f"git clone -q {server.path(repo)} .; printf '[user]\\nname = before\\n' >../home/.gitconfig")
    assert issue.prepare().run("git status --porcelain; git config user.name") == "before"


def test_with_no_checkout_the_profiles_set_up_still_runs_once(item):
    issue = item(profile={"setup": "echo once >>~/runs"}, config={"workspace": {"checkout": False}}).prepare()
    issue.restart_agent()
    assert issue.prepare().run("ls -A; cat ~/runs") == "once"


def test_caches_are_shared_within_a_repository_and_emptied_past_the_limit(item, server, repo, host):
    profile = {
        "caches": [".cache/big", "small"],
        "setup": "echo x >>~/small/n; head -c 99999 /dev/zero >~/.cache/big/f",
    }
    server.create(f"{repo}-2")
    first, second = item(1, profile=profile).prepare(), item(2, profile=profile).prepare()
    assert second.run("wc -l <~/small/n") == "2"
    assert item(repository=f"{repo}-2", profile=profile).prepare().run("wc -l <~/small/n") == "1"
    host.wait(caches.trim_all(host.client, "node", 200_000))
    assert first.run("ls ~/.cache/big/") == "f"
    host.wait(caches.trim_all(host.client, "node", 50_000))
    assert first.run("ls ~/.cache/big/; touch ~/.cache/big/new; wc -l <~/small/n") == "2"


def test_a_key_that_a_profile_names_reaches_no_other_and_a_missing_one_is_named(item, host):
    (host.credentials / "THEIRS").write_text("theirs")
    theirs = {"repositories": ["else/where"], "secrets": {"A": "THEIRS", "B": "INHERITED"}}
    issue = item(profile={"secrets": {"DB": "OURS"}}, config={"profiles": {"theirs": theirs}})
    missing = issue.obstacle()
    assert missing.reason == "SecretMissing" and "profile own needs OURS" in missing.message
    (host.credentials / "OURS").write_text("two\r\nlines $(x)")
    variables = issue.prepare().run("env")
    assert "DB=two\nlines $(x)" in variables and "theirs" not in variables and "from the host" not in variables
    assert "lines" not in str(issue.prepared)
