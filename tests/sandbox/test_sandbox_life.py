"""When a session has a bubblewrap sandbox, and that its terminal is as without one."""

import sys

import pytest

from tests.support import no_namespaces
from tests.support.echo import wait_message
from tests.support.rig import Rig, run
from tests.support.sandboxed import Shells, processes_in_sandbox
from tests.support.terminal import Terminal
from tests.support.waiting import until


def test_attach_resizing_scrollback_and_the_transcript_are_as_before(rig, shells):
    shells.configure({"defaultHarness": "shell"})
    session = shells[1]
    rig.apply(session.ref)
    rig.wait_phase(session.name, "Running")
    with Terminal(["kubectl", "loop", "attach", session.ref], rig.env) as terminal:
        terminal.wait_for("#1")
        terminal.type("seq -f line-%g 200; echo ready-$((6 * 7)); sleep 600\r")
        terminal.wait_for("ready-42")
        session.wait(lambda: processes_in_sandbox(session, "sleep"), "the command")
        terminal.type("\x03")
        terminal.resize(131, 40)
        terminal.type("until [ $(tput cols) = 131 ]; do sleep 0.1; done; echo width=$(tput cols)\r")
        terminal.wait_for("width=131")
    assert "line-1\n" in rig.screen(session.tmux)

    session.set_state("killed")
    session.wait(lambda: not processes_in_sandbox(session), "the sandbox to end")
    transcript = rig.loop("logs", session.ref).stdout
    assert "line-200" in transcript and "width=131" in transcript


def test_a_harness_outlasts_the_agent_and_nothing_outlasts_a_deletion(rig, shells):
    shells.configure()
    session = shells[1].start()
    session.run("(setsid sleep 600 &)")
    rig.kill("node-agent")
    rig.wait_ready()
    assert session.run("echo still here") == "still here"
    assert len(session.starts) == 1
    rig.kubectl("delete", "wis", session.name)
    until(lambda: not processes_in_sandbox(session), "the sandbox to end")


def test_headless_runs_are_in_the_sandbox_too(rig, shells):
    shells.configure({"runner": "process"})
    session = shells[1]
    rig.apply(session.ref)
    assert session.run(f"ls {session.dir.parent} | wc -l; test ! -e ~/../transcript") == "1"
    wait_message(rig, session.send("exit 3"), exitCode=3)
    assert "a headless run" in rig.loop("logs", session.ref).stdout


@pytest.mark.long
def test_where_namespaces_are_forbidden_the_status_says_so_and_nothing_runs(tmp_path, repo):
    class Forbidden(Rig):
        def up(self):
            command = ["loopkeeper", "local", "up", "--dir", self.dir, "--config", self.config_file]
            return run([sys.executable, no_namespaces.__file__, *command], self.up_env)

    with Forbidden(tmp_path) as rig:
        shells = Shells(rig, repo)
        shells.configure()
        rig.apply((session := shells[1]).ref)
        session.wait(lambda: session.status.get("stage") == "NeedsYou", "it to need a person")
        note = session.status["note"]
        assert "forbids the namespaces of a sandbox" in note and "docs/isolation.md" in note
        assert (session.starts, rig.tmux_sessions()) == ([], [])


def test_torn_files_of_the_gateway_hold_up_nothing(rig, shells, server):
    shells.configure(server.config)
    session = shells[1]
    rig.apply(session.ref)
    session.run("git commit -q --allow-empty -m One && git push -q")
    with rig.frozen("node-agent"):
        for name in ("gateway/counts.json", "gateway/policy.json", "workspace.json"):
            (session.dir / name).write_text('{"inputTok')
        rig.kill("session-host")
    session.run("git commit -q --allow-empty -m Two && git push -q")
    session.wait(lambda: session.observed.get("gateway", {}).get("costUSD") == 0, "a new count")
