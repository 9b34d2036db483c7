"""`kubectl loop list`, and completion."""

import json

from loopkeeper_api.session import Session
from loopkeeper_cli.plugin.listing import Row, ordered
from tests.support import echo
from tests.support.rig import SESSIONS
from tests.support.terminal import Terminal
from tests.support.waiting import until


def test_those_that_need_a_person_come_first():
    def row(number, phase, activity=None):
        status = {"phase": phase, "nodeName": "n", "claim": 1}
        status["observed"] = {"nodeName": "n", "claim": 1, "activity": activity}
        return Row.of({"metadata": {"name": f"s{number}"}, "spec": {"workItem": f"a/b#{number}"}, "status": status})

    rows = [
        *(row(1, "Retained", "NeedsInput"), row(10, "Running", "Busy"), row(2, "Running", "Busy")),
        *(row(3, "Running", "Idle"), row(4, "Backoff"), row(5, "Running", "NeedsInput"), row(6, "Suspended")),
    ]
    assert [(r.session.item.number, r.status) for r in ordered(rows)] == [
        *((5, "NeedsInput"), (4, "Backoff"), (3, "Idle"), (2, "Busy"), (10, "Busy"), (6, "Suspended"), (1, "Retained"))
    ]


def test_the_list_says_what_is_wrong_with_escapes_as_text(rig, repo, item):
    assert "No sessions in namespace default" in rig.loop("list").stderr
    item.start(paused=True)
    broken = rig.apply(f"{repo}#16", harness="\x1b[31mred")
    rig.wait_phase(broken, "Failed")

    head, first, second = rig.loop("list", "-o", "wide").stdout.splitlines()
    assert head.split() == ["WORK", "ITEM", "STATUS", "HARNESS", "RESTARTS", "AGE", "NODE", "TMUX", "RESOURCE", "NOTE"]
    assert first.split()[:3] == [f"github:{repo}#16", "Failed", "\\x1b[31mred"]
    assert 'no harness "\\x1b[31mred"' in first
    assert second.split()[:4] + second.split()[5:] == [
        *(f"github:{item.ref}", "Running", "echo", "0", "local", item.tmux, item.name, "paused")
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
            terminal.wait_for("Retained")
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
