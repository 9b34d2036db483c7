"""`kubectl loop list`, and completion."""

import json

from loopkeeper_api.session import Session
from loopkeeper_cli.plugin.listing import Row, Selection, ordered
from tests.support import echo
from tests.support.rig import SESSIONS
from tests.support.terminal import Terminal
from tests.support.waiting import until


def test_those_that_need_a_person_come_first_and_a_selection_takes_only_its_own():
    def listed(stages=(), repositories=()):
        known = {"a/b#1": "Closed", "a/b#10": "Working", "a/b#2": "Working", "A/c#3": "InReview", "d/b#4": "NeedsYou"}
        bodies = [
            {"metadata": {"name": "s"}, "spec": {"workItem": ref}, "status": {"stage": stage}}
            for ref, stage in known.items()
        ]
        rows = [Row.of(body, Selection.of(stages, repositories)) for body in bodies]
        return [row.session.item.number for row in ordered(list(filter(None, rows)))]

    assert listed() == [4, 3, 2, 10, 1]
    assert listed(["needs-you, inreview", "Closed"]) == [4, 3, 1]
    assert listed(repositories=["a/*"]) == [3, 2, 10, 1]
    assert listed(["Working", "NeedsYou"], ["D/B"]) == [4]


def test_the_list_says_what_is_wrong_with_escapes_as_text(rig, repo, item):
    assert "No sessions in namespace default" in rig.loop("list").stderr
    item.start(paused=True)
    broken = rig.apply(f"{repo}#16", harness="\x1b[31mred")
    rig.wait_phase(broken, "Failed")

    head, first, second = rig.loop("list", "-o", "wide").stdout.splitlines()
    assert head.split() == [
        *("WORK", "ITEM", "STAGE", "PR", "COST", "AGE", "STATUS", "HARNESS", "PROFILE", "RESTARTS"),
        *("NODE", "TMUX", "RESOURCE", "TITLE", "NOTE"),
    ]
    assert first.split()[:2] + first.split()[5:7] == [f"github:{repo}#16", "NeedsYou", "Failed", "\\x1b[31mred"]
    assert 'No harness "\ufffd[31mred"' in first
    assert second.split()[:4] + second.split()[5:] == [
        *(f"github:{item.ref}", "Working", "-", "-", "Running", "echo", "-", "0"),
        *("local", item.tmux, item.name, "-", "Running;", "paused"),
    ]
    listed = json.loads(rig.loop("--context", "loopkeeper-local", "list", "-n", "default", "-ojson").stdout)
    assert [Session.model_validate(body).name for body in listed["items"]] == [broken, item.name]


def test_a_watch_follows_changes_on_a_terminal_and_in_a_pipe(rig, item):
    with (
        Terminal(["kubectl", "loop", "list", "--watch"], rig.env) as screen,
        Terminal(["sh", "-c", "kubectl loop list --watch | cat"], rig.env) as pipe,
    ):
        screen.wait_for("No sessions")
        item.start()
        for terminal in (screen, pipe):
            terminal.wait_for("Running")
        item.set_state("retained")
        for terminal in (screen, pipe):
            terminal.wait_for("Closed")
        until(lambda: "Running" not in screen.text, "the old line to go")
        assert "Running" in pipe.text and b"\x1b" not in pipe.raw
        rig.api.delete(SESSIONS, item.name)
        screen.wait_for("No sessions")
        pipe.wait_for("Deleted")


def test_kubectl_completes_commands_options_and_sessions(rig, repo):
    rig.configure(echo.config())
    rig.apply(f"{repo}#7")

    def complete(*words):
        *offers, directive = rig.kubectl("__complete", "loop", *words).stdout.split()
        assert directive == ":4"
        return offers

    assert complete("--") == ["--namespace", "--context", "--kubeconfig", "--version", "--help"]
    assert complete("res") == ["resume", "restart"]
    assert complete("close", "--k") == ["--keep-tmux", "--kill-tmux", "--kubeconfig"]
    assert complete("attach", "") == [f"{repo}#7"]
    assert complete("attach", "-n", "other", "") == []
